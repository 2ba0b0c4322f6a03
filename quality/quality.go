// Package quality tells when a search engine is down or has silently got worse. It
// gives each engine one [State], a list of incidents, and a weight for ranking.
//
// Each engine is compared with its own history, by the minute, the hour and the
// day. Everything here is a pure function of [stats.Day] values, in any order,
// and an explicit now. Pass every engine's days together: that is how one silent
// engine is told from a gap in the stats. docs/quality.md explains the method.
package quality

import (
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/otelsearch/otelsearch/quality/internal/detect"
	"github.com/otelsearch/otelsearch/quality/internal/prose"
	"github.com/otelsearch/otelsearch/quality/internal/timeline"
	"github.com/otelsearch/otelsearch/stats"
)

// How much history [Check] and [Calibrate] use, in days up to and including
// the day of now. They ignore anything older, and work with less.
const (
	HistoryDays = timeline.HistoryDays // 42 days of totals and detail
	HourDays    = timeline.HourDays    // 15 days of hours
)

// An Assessment is all that one pass over the stats finds.
type Assessment struct {
	// Reports and Calibrations have every engine, in order of name.
	Reports      []Report
	Calibrations []Calibration

	// Stopped is nil while stats arrive, and while the fleet is merely quiet.
	// Otherwise nothing is known about now. No engine is Healthy, and each keeps
	// the findings and the weight that it had when the stats stopped.
	Stopped *Stop

	// Warnings are the quotas that are about to run out.
	Warnings []Warning
}

// Assess judges every engine in days as it stood at now. That may be in the
// past, and is then rounded up to the end of the shortest period that days still
// have for it: a minute, an hour or a day.
//
// The gates, from [stats.Reader.Gates], make a suspension or a spent quota an incident at once.
func Assess(days []stats.Day, now time.Time, gates ...stats.Gate) Assessment {
	fleet, gateOf := detect.NewFleet(days, now), map[string]stats.Gate{}
	defer fleet.Close()
	for _, g := range gates {
		gateOf[g.Engine] = g
	}
	n := len(fleet.Names)
	a := Assessment{Reports: make([]Report, n), Calibrations: make([]Calibration, n), Warnings: warnings(gates, now)}
	if fleet.Stopped {
		a.Stopped = &Stop{fleet.Now, prose.Stop(fleet.Now)}
	}

	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, name := range fleet.Names {
		workers.Go(func() error {
			e := fleet.Engine(name)
			defer e.Release()
			a.Reports[i], a.Calibrations[i] = assessEngine(e, gateOf[name])
			return nil
		})
	}
	_ = workers.Wait() // no worker fails
	return a
}

// Check returns the reports of [Assess].
func Check(days []stats.Day, now time.Time, gates ...stats.Gate) []Report {
	return Assess(days, now, gates...).Reports
}

// Calibrate returns the calibrations of [Assess].
func Calibrate(days []stats.Day, now time.Time) []Calibration { return Assess(days, now).Calibrations }
