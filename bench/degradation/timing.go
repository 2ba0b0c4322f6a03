package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/quality"
)

// A load is how busy the engines of a timing are, and how they are watched.
type load struct {
	name         string
	callsPerHour float64
	step, lasts  time.Duration // between checks, and of the fault
}

var loads = []load{
	{"5 calls a second", 5 * 3600, 5 * time.Second, 10 * time.Minute},
	{"100 calls an hour", 100, time.Minute, 8 * time.Hour},
}

// evaluateTimings prints how long each fault takes to become a finding, and the
// finding to clear with the weight restored.
func evaluateTimings(w io.Writer, seed uint64, engines int) {
	outage := fault{name: "Every call fails", signal: quality.Unanswered, change: func(p *simulate.Profile) { p.Errors = 1 }}
	for _, l := range loads {
		s := shape{history: 15, profile: func(p *simulate.Profile) { p.CallsPerHour = l.callsPerHour }}
		e := newExperiment(s, seed, engines, true)
		fmt.Fprintf(w, "| %s | Found, median and worst | Cleared | Flickered |\n|---|--:|--:|--:|\n", l.name)
		for _, f := range append([]fault{outage}, faults...) {
			var found, cleared []time.Duration
			var flickered int
			for _, engine := range e.fleet.Engines {
				t := e.time(engine, f, l)
				found, cleared = append(found, t.found), append(cleared, t.cleared)
				if t.flickered {
					flickered++
				}
			}
			fmt.Fprintf(w, "| %s | %s | %s | %d of %d |\n", f.name, medianAndWorst(found), medianAndWorst(cleared), flickered, engines)
		}
		fmt.Fprintln(w)
	}
}

type timing struct {
	found, cleared time.Duration // as long as the fault, if it did not happen by then
	flickered      bool          // the finding ended while the fault lasted
}

func (e *experiment) time(engine simulate.Engine, f fault, l load) (t timing) {
	from := trial.Add(3*time.Hour + 10*time.Minute)
	until := from.Add(l.lasts)
	engine.Faults = []simulate.Fault{{From: from, Until: until, Change: f.change}}
	broken := e.fleet
	broken.Engines = []simulate.Engine{engine}
	wait := func(start time.Time, done func(quality.Assessment) bool) (d time.Duration) {
		for d = l.step; d < l.lasts && !done(e.assess(broken, start.Add(d))); {
			d += l.step
		}
		return d
	}
	t.found = wait(from, func(a quality.Assessment) bool { return a.Reports[0].State == quality.Degraded })
	t.cleared = wait(until, func(a quality.Assessment) bool {
		return a.Reports[0].State == quality.Healthy && a.Calibrations[0].Weight == 1
	})
	t.flickered = slices.ContainsFunc(e.assess(broken, until).Reports[0].Recovered, func(ended quality.Finding) bool {
		return ended.Signal == f.signal && ended.Until.After(from)
	})
	return t
}

func medianAndWorst(d []time.Duration) string {
	slices.Sort(d)
	middle, worst := d[len(d)/2], d[len(d)-1]
	if worst < 2*time.Minute {
		return fmt.Sprintf("%.0f, %.0f s", middle.Seconds(), worst.Seconds())
	}
	return fmt.Sprintf("%.0f, %.0f min", middle.Minutes(), worst.Minutes())
}
