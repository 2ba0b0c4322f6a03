package quality_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/quality"
)

// wander changes a profile by a new log-normal factor in each step before end.
func wander(steps int, step time.Duration, end time.Time, sigma float64, change func(*profile, float64)) (faults []simulate.Fault) {
	rng := rand.New(rand.NewPCG(3, uint64(step)))
	for ; steps > 0; steps, end = steps-1, end.Add(-step) {
		factor := math.Exp(sigma * rng.NormFloat64())
		faults = append(faults, simulate.Fault{From: end.Add(-step), Until: end, Change: func(p *profile) { change(p, factor) }})
	}
	return faults
}

func scaleResults(p *profile, by float64) { p.Results *= by }
func scaleLatency(p *profile, by float64) { p.Latency = time.Duration(float64(p.Latency) * by) }

// calm is a lone engine without the simulator's own noise and rhythms.
func calm(callsPerHour float64, faults ...simulate.Fault) simulate.Fleet {
	e := simulate.Engine{Name: "a", Profile: usual, Faults: faults}
	e.CallsPerHour = callsPerHour
	return simulate.Fleet{Seed: 1, Engines: []simulate.Engine{e}}
}

func TestNoiseIsLearnedAtEachResolution(t *testing.T) {
	for name, c := range map[string]struct {
		step         time.Duration
		steps, days  int
		callsPerHour float64
	}{
		"days":    {day, 30, 31, 100},
		"hours":   {time.Hour, 10 * 24, 11, 500},
		"minutes": {time.Minute, 90, 1, 30_000},
	} {
		t.Run(name, func(t *testing.T) {
			from := midnight
			if c.days == 1 {
				from = midnight.Add(time.Duration(c.steps) * c.step)
			}
			now := from.Add(c.step)
			check := func(sigma, drop float64, state quality.State, signals ...quality.Signal) {
				t.Helper()
				faults := append(wander(c.steps, c.step, from, sigma, scaleResults), since(from, func(p *profile) { p.Results *= drop })...)
				expect(t, calm(c.callsPerHour, faults...).Days(now, c.days), now, state, signals...)
			}
			check(0, 0.65, quality.Degraded, quality.Results)
			check(0.2, 0.65, quality.Healthy)
			check(0.2, 0.1, quality.Degraded, quality.Results)
		})
	}
}

func TestRecurringLatencySpikesWidenTheRangeButOnlySoFar(t *testing.T) {
	check := func(earlier, latest float64, state quality.State, signals ...quality.Signal) {
		t.Helper()
		from := noon.Add(-time.Hour)
		faults := since(from, func(p *profile) { scaleLatency(p, latest) })
		for n := range time.Duration(9) {
			at := from.Add(-(n + 1) * 37 * time.Hour)
			faults = append(faults, simulate.Fault{From: at, Until: at.Add(time.Hour), Change: func(p *profile) { scaleLatency(p, earlier) }})
		}
		fleet := calm(300, faults...)
		fleet.Hourly = 0.1
		expect(t, fleet.Days(noon, 15), noon, state, signals...)
	}
	check(1, 2.5, quality.Degraded, quality.Latency)
	check(2.5, 2.5, quality.Healthy)
	check(20, 20, quality.Degraded, quality.Latency)
}

// A minute has 1,440 chances a day to stray, so three deviations are not enough.
func TestChanceAloneRaisesNoIncident(t *testing.T) {
	fleet := simulate.NewFleet(7)
	for name := range 'z' - 'a' {
		e := simulate.Engine{Name: string('a' + name), Profile: usual}
		e.CallsPerHour, e.Errors, e.Empty, e.OffTopic = 3000, 0.2, 0.3, 0.2
		fleet.Engines = append(fleet.Engines, e)
	}
	now := midnight.Add(3 * time.Hour)
	if all := quality.Assess(fleet.Days(now, 1), now).Incidents(time.Time{}); len(all) > 0 {
		t.Errorf("got %+v", all)
	}
}
