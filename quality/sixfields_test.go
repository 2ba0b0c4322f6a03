package quality_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// rates are one day's figures. The tests here write the six fields directly, so
// they share no assumption with the simulator.
type rates struct{ calls, results, score, latency, errors, rateLimited float64 }

var steady = rates{calls: 2000, results: 10, score: 2, latency: 200, errors: 0.02}

// sixFields returns so many whole days before midnight and the day after it, up
// to now, for engines "a" and "b". Change sees each of a's days by its age.
func sixFields(now time.Time, whole int, noise float64, change func(age int, r *rates)) (days []stats.Day) {
	rng := rand.New(rand.NewPCG(1, uint64(whole)))
	jitter := func(v float64) int64 { return int64(v * (1 + noise*(2*rng.Float64()-1))) }
	for _, name := range []string{"a", "b"} {
		for age := whole; age >= 0; age-- {
			r, start := steady, midnight.AddDate(0, 0, -age)
			if name == "a" {
				change(age, &r)
			}
			calls := float64(jitter(r.calls * min(1, now.Sub(start).Hours()/24)))
			answers := calls * (1 - r.errors - r.rateLimited)
			days = append(days, stats.Day{Engine: name, Start: start, Totals: stats.Totals{
				Queries:         int64(calls),
				ResultsReturned: jitter(answers * r.results),
				Errors:          jitter(calls * r.errors),
				RateLimited:     jitter(calls * r.rateLimited),
				TotalLatencyMS:  jitter(calls * r.latency),
				TotalScore:      jitter(answers * r.score * 1000),
			}})
		}
	}
	return days
}

func unchanged(int, *rates) {}

func lastDays(n int, fault func(*rates)) func(int, *rates) {
	return func(age int, r *rates) {
		if age < n {
			fault(r)
		}
	}
}

var sixFieldFaults = map[quality.Signal]func(*rates){
	quality.Traffic:     func(r *rates) { r.calls = 0 },
	quality.Errors:      func(r *rates) { r.errors = 0.15 },
	quality.RateLimited: func(r *rates) { r.rateLimited = 0.15 },
	quality.Results:     func(r *rates) { r.results *= 0.7 },
	quality.Score:       func(r *rates) { r.score *= 0.7 },
	quality.Latency:     func(r *rates) { r.latency *= 2 },
}

func TestSixFieldFaultsShowByNoon(t *testing.T) {
	for _, whole := range []int{7, 14, 28} {
		for _, noise := range []float64{0, 0.03} {
			t.Run(fmt.Sprintf("%d days, noise %v", whole, noise), func(t *testing.T) {
				for _, now := range []time.Time{midnight.Add(10 * time.Minute), noon, midnight.Add(day)} {
					expect(t, sixFields(now, whole, noise, unchanged), now, quality.Healthy)
				}
				for signal, fault := range sixFieldFaults {
					for _, now := range []time.Time{noon, midnight.Add(day)} {
						expect(t, sixFields(now, whole, noise, lastDays(1, fault)), now, quality.Degraded, signal)
					}
				}
			})
		}
	}
}

func TestSixFieldFaultsOutlastMidnight(t *testing.T) {
	for signal, fault := range sixFieldFaults {
		for _, length := range []int{2, 11} {
			for _, now := range []time.Time{midnight.Add(10 * time.Minute), noon} {
				r := expect(t, sixFields(now, 20, 0.03, lastDays(length, fault)), now, quality.Degraded, signal)
				if f := r.Findings[0]; !f.Since.Equal(midnight.AddDate(0, 0, 1-length)) {
					t.Errorf("on day %d: %s", length, f.Text)
				}
			}
		}
	}
}

func TestPoorNightIsNoFaultButACollapseIs(t *testing.T) {
	now := midnight.Add(4 * time.Hour)
	expect(t, sixFields(now, 28, 0.03, lastDays(1, func(r *rates) { r.results *= 0.75 })), now, quality.Healthy)
	expect(t, sixFields(now, 28, 0.03, lastDays(1, func(r *rates) { r.results *= 0.5 })), now, quality.Degraded, quality.Results)
}

func TestAllEnginesSilentIsNoFinding(t *testing.T) {
	days := sixFields(noon, 28, 0.03, unchanged)
	days = slices.DeleteFunc(days, func(d stats.Day) bool { return d.Start.Equal(midnight) })
	expect(t, days, noon, quality.Healthy)
	expect(t, days, noon.Add(3*day), quality.InsufficientData)
}

func TestOddEnginesFromSixFields(t *testing.T) {
	end := midnight.Add(day)
	for name, c := range map[string]struct {
		always, today func(*rates)
		state         quality.State
		signals       []quality.Signal
	}{
		"mostly empty":       {always: func(r *rates) { r.results, r.score = 0.05, 0.02 }, state: quality.Healthy},
		"always empty":       {always: func(r *rates) { r.results, r.score = 0, 0 }, state: quality.Degraded, signals: []quality.Signal{quality.Results}},
		"never asked":        {always: func(r *rates) { r.calls = 0 }, state: quality.InsufficientData},
		"brand new":          {always: func(r *rates) { r.calls = 0 }, today: func(r *rates) { r.calls = 2000 }, state: quality.InsufficientData},
		"negative score":     {always: func(r *rates) { r.score = -5 }, state: quality.Healthy},
		"negative, improved": {always: func(r *rates) { r.score = -5 }, today: func(r *rates) { r.score = -2 }, state: quality.Healthy},
		"negative, worse": {
			always: func(r *rates) { r.score = -5 }, today: func(r *rates) { r.score = -6.5 },
			state: quality.Degraded, signals: []quality.Signal{quality.Score},
		},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, sixFields(end, 14, 0.03, func(age int, r *rates) {
				if c.always(r); age == 0 && c.today != nil {
					c.today(r)
				}
			}), end, c.state, c.signals...)
		})
	}
}

func TestWeekendRhythmFromSixFields(t *testing.T) {
	// The day of midnight is a Wednesday, so this engine's "weekend" is Tuesday and Wednesday.
	weekly := func(age int, r *rates) {
		if age%7 < 2 {
			r.calls, r.results, r.latency = r.calls/4, r.results*0.6, r.latency*2
		}
	}
	for _, whole := range []int{15, 21, 28} {
		t.Run(fmt.Sprint(whole, " days"), func(t *testing.T) {
			expect(t, sixFields(noon, whole, 0.03, weekly), noon, quality.Healthy)
		})
	}
}
