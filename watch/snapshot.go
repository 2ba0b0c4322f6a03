package watch

import (
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// A Snapshot is the stats at one time, with every engine's state, incidents and
// weight. It is shared, so nothing in it may be changed.
type Snapshot struct {
	// Time is when the stats were read, in their time zone. It is zero if no read
	// has succeeded.
	Time time.Time

	// Err is why the latest read failed, and FailingSince is when reads began to
	// fail. The other fields are then those of the last good read.
	Err          error
	FailingSince time.Time

	quality.Assessment

	Gates    []stats.Gate    // of the engines that are suspended or have a quota, in order of name
	Days     []stats.Day     // the history behind the assessment, by engine, then earliest first
	Problems []stats.Problem // in order of key

	index map[string]int // into Reports and Calibrations
}

func (s *Snapshot) isEmpty() bool { return s.Time.IsZero() && s.Err == nil }

// An Engine is one engine's part of a [Snapshot].
type Engine struct {
	Report      quality.Report
	Calibration quality.Calibration
	Gate        stats.Gate // zero if package gate has stored nothing
	Days        []stats.Day
}

// Engine returns what s holds about one engine, and false if it has no stats.
func (s *Snapshot) Engine(name string) (Engine, bool) {
	i, known := s.index[name]
	if !known {
		return Engine{}, false
	}
	e := Engine{Report: s.Reports[i], Calibration: s.Calibrations[i]}
	if i, found := slices.BinarySearchFunc(s.Gates, name, func(g stats.Gate, name string) int { return strings.Compare(g.Engine, name) }); found {
		e.Gate = s.Gates[i]
	}
	first, _ := slices.BinarySearchFunc(s.Days, name, func(d stats.Day, name string) int { return strings.Compare(d.Engine, name) })
	end := first
	for end < len(s.Days) && s.Days[end].Engine == name {
		end++
	}
	e.Days = s.Days[first:end:end]
	return e, true
}
