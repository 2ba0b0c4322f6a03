package watch

import (
	"maps"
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

	engines map[string]*Engine

	checked time.Time // when the read ended, even if it failed; zero before the first
	due     time.Time // when the next may begin
	idleEnd time.Time // until when only Wake or Wait brings on the next
}

// An Engine is one engine's part of a [Snapshot].
type Engine struct {
	Report      quality.Report
	Calibration quality.Calibration
	Gate        stats.Gate // zero if package gate has stored nothing
	Days        []stats.Day
}

// newSnapshot judges a history.
func newSnapshot(h *history, gates []stats.Gate, now time.Time) *Snapshot {
	s := &Snapshot{Time: now, Gates: gates, engines: map[string]*Engine{}}
	s.Days = make([]stats.Day, 0, len(h.days)*quality.HistoryDays)
	for _, name := range h.engines() {
		s.Days = append(s.Days, h.days[name]...)
	}
	s.Problems = slices.SortedFunc(maps.Values(h.problems), func(a, b stats.Problem) int { return strings.Compare(a.Key, b.Key) })
	s.Assessment = quality.Assess(s.Days, now, gates...)
	for i, r := range s.Reports {
		s.engines[r.Engine] = &Engine{Report: r, Calibration: s.Calibrations[i], Days: slices.Clip(h.days[r.Engine])}
	}
	for _, g := range gates {
		if e := s.engines[g.Engine]; e != nil {
			e.Gate = g
		}
	}
	return s
}

// Engine returns what s holds about one engine, and false if it has no stats.
func (s *Snapshot) Engine(name string) (Engine, bool) {
	if e := s.engines[name]; e != nil {
		return *e, true
	}
	return Engine{}, false
}
