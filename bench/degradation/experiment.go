package main

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// An experiment is a healthy fleet, from its first day to the end of the trial.
type experiment struct {
	fleet  simulate.Fleet
	days   map[string][]stats.Day
	detail bool
	rng    *rand.Rand

	scratch []stats.Day
}

func newExperiment(s shape, seed uint64, engines int, detail bool) *experiment {
	e := &experiment{fleet: simulate.NewFleet(seed), detail: detail, rng: rand.New(rand.NewPCG(seed, 0))}
	between := func(lo, hi float64) float64 { return lo * math.Pow(hi/lo, e.rng.Float64()) }
	for i := range engines {
		p := simulate.Profile{
			CallsPerHour: 100,
			Results:      between(5, 50),
			Score:        between(0.2, 20),
			Latency:      time.Duration(between(20, 2000) * float64(time.Millisecond)),
			Errors:       0.02,
			RateLimited:  between(0.0005, 0.01),
			Blocked:      between(0.0005, 0.01),
			Empty:        between(0.01, 0.1),
			OffTopic:     between(0.002, 0.04),
		}
		if !detail {
			p.CallsPerHour = between(500, 2500) / 24
		}
		if s.profile != nil {
			s.profile(&p)
		}
		e.fleet.Engines = append(e.fleet.Engines, simulate.Engine{Name: strconv.Itoa(i), Profile: p, SixFields: !detail})
	}
	if s.fleet != nil {
		s.fleet(&e.fleet)
	}
	e.days = map[string][]stats.Day{}
	for _, d := range e.fleet.Days(trial.AddDate(0, 0, trialDays), s.history+trialDays) {
		e.days[d.Engine] = append(e.days[d.Engine], d)
	}
	return e
}

// assess returns the verdicts at now on fleet, which is all or part of e's. Its
// faults must start on the day of now.
func (e *experiment) assess(fleet simulate.Fleet, now time.Time) quality.Assessment {
	// The days that have minutes are drawn again, up to now.
	fresh := now.Add(-3 * time.Hour).Truncate(24 * time.Hour)
	e.scratch = append(e.scratch[:0], fleet.Days(now, 1+int(now.Add(-1).Sub(fresh).Hours()/24))...)
	for _, engine := range fleet.Engines {
		for _, d := range e.days[engine.Name] {
			if d.Start.Before(fresh) {
				e.scratch = append(e.scratch, d)
			}
		}
	}
	return quality.Assess(e.scratch, now)
}

// caught breaks every engine once on each day of the trial, and returns the
// share found in time: a day from midnight, or two hours from any hour.
func (e *experiment) caught(f fault) float64 {
	var found int
	for day := range trialDays {
		for i, engine := range e.fleet.Engines {
			from, within := trial.AddDate(0, 0, day), 24*time.Hour
			if e.detail {
				from, within = from.Add(time.Duration((i+7*day)%23)*time.Hour), 2*time.Hour
			}
			engine.Faults = []simulate.Fault{{From: from, Change: f.change}}
			broken := e.fleet
			broken.Engines = []simulate.Engine{engine}
			findings := e.assess(broken, from.Add(within)).Reports[0].Findings
			if slices.ContainsFunc(findings, func(got quality.Finding) bool { return got.Signal == f.signal }) {
				found++
			}
		}
	}
	return float64(found) / float64(trialDays*len(e.fleet.Engines))
}

// falseAlarms checks the healthy fleet at a random moment of every interval, and
// at each day's end. It returns the share of engine-days with any finding. One
// that came and went between two checks counts too.
func (e *experiment) falseAlarms(interval time.Duration) float64 {
	var alarms int
	for day := range trialDays {
		start, degraded := trial.AddDate(0, 0, day), map[string]bool{}
		for after := time.Duration(0); after <= 24*time.Hour; after += interval {
			now := start.Add(min(after+1+time.Duration(e.rng.Int64N(int64(interval))), 24*time.Hour))
			justEnded := func(f quality.Finding) bool { return f.Until.After(start) && now.Sub(f.Until) < 2*interval }
			for _, r := range e.assess(e.fleet, now).Reports {
				if r.State == quality.Degraded || slices.ContainsFunc(r.Recovered, justEnded) {
					degraded[r.Engine] = true
				}
			}
		}
		alarms += len(degraded)
	}
	return float64(alarms) / float64(trialDays*len(e.fleet.Engines))
}
