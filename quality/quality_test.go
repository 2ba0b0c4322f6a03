package quality_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"
	_ "time/tzdata" // for the test of daylight saving

	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

const day = 24 * time.Hour

var (
	midnight = time.Date(2026, time.June, 10, 0, 0, 0, 0, time.UTC) // a Wednesday begins
	noon     = midnight.Add(12 * time.Hour)

	usual = simulate.Profile{
		CallsPerHour: 100, Results: 10, Score: 2, Latency: 200 * time.Millisecond,
		Errors: 0.02, Empty: 0.05, OffTopic: 0.01,
	}
)

type profile = simulate.Profile

func garbage(p *profile) { p.OffTopic = 1 }
func slow(p *profile)    { p.Latency *= 3 }
func silent(p *profile)  { p.CallsPerHour = 0 }

func since(from time.Time, change func(*profile)) []simulate.Fault {
	return []simulate.Fault{{From: from, Change: change}}
}

// history returns 30 days of engine "a", with faults, beside a healthy "b".
func history(now time.Time, sixFields bool, faults []simulate.Fault) []stats.Day {
	return simulate.NewFleet(1,
		simulate.Engine{Name: "a", Profile: usual, SixFields: sixFields, Faults: faults},
		simulate.Engine{Name: "b", Profile: usual, SixFields: sixFields},
	).Days(now, 30)
}

// expect checks engine "a", and that it has findings on just these signals.
func expect(t *testing.T, days []stats.Day, now time.Time, state quality.State, signals ...quality.Signal) quality.Report {
	t.Helper()
	r := quality.Check(days, now)[0]
	var got []quality.Signal
	for _, f := range r.Findings {
		got = append(got, f.Signal)
	}
	if r.State != state || !slices.Equal(got, signals) {
		t.Fatalf("at %v got %+v, want %s with %v", now, r, state, signals)
	}
	return r
}

func TestEachFaultIsFoundOnItsOwnSignal(t *testing.T) {
	for signal, change := range map[quality.Signal]func(*profile){
		quality.Traffic:     silent,
		quality.Errors:      func(p *profile) { p.Errors = 0.4 },
		quality.RateLimited: func(p *profile) { p.RateLimited = 0.4 },
		quality.Results:     func(p *profile) { p.Results /= 2 },
		quality.Score:       func(p *profile) { p.Score /= 2 },
		quality.Latency:     slow,
		quality.Blocked:     func(p *profile) { p.Blocked = 0.4 },
		quality.OffTopic:    garbage,
		quality.Empty:       func(p *profile) { p.Empty = 0.5 },
		quality.Partial:     func(p *profile) { p.Partial = 0.5 },
		quality.Unanswered:  func(p *profile) { p.Refused = 0.4 },
	} {
		t.Run(signal.String(), func(t *testing.T) {
			from := noon.Add(-2 * time.Hour)
			r := expect(t, history(noon, false, since(from, change)), noon, quality.Degraded, signal)
			if got := r.Findings[0].Since; got.Sub(from).Abs() > 5*time.Minute {
				t.Errorf("since %v, want %v", got, from)
			}
			if sixFieldFaults[signal] == nil {
				return
			}
			for _, now := range []time.Time{noon, midnight.Add(day), midnight.Add(day - 1)} {
				expect(t, history(now, true, since(midnight, change)), now, quality.Degraded, signal)
			}
		})
	}
}

func TestSixFieldsSayWhatTheyCannotTell(t *testing.T) {
	r := expect(t, history(noon, true, nil), noon, quality.Healthy)
	const reason = "no_detail"
	want := []quality.Unjudged{{quality.Blocked, reason}, {quality.Empty, reason}, {quality.Partial, reason}, {quality.OffTopic, reason}}
	if !slices.Equal(r.Unjudged, want) {
		t.Errorf("got %v, want %v", r.Unjudged, want)
	}
	if u := r.Unjudged[0]; u.Why() != "daily totals do not tell it" || u.Needs() == "" {
		t.Errorf("got %q, and that needs %q", u.Why(), u.Needs())
	}
}

func TestTooLittleDataIsItsOwnState(t *testing.T) {
	rare := usual
	rare.CallsPerHour = 0.2
	for name, days := range map[string][]stats.Day{
		"new":        simulate.NewFleet(1, simulate.Engine{Profile: usual}).Days(midnight.Add(30*time.Minute), 1),
		"six fields": simulate.NewFleet(1, simulate.Engine{Profile: usual, SixFields: true}).Days(noon, 6),
		"rare":       simulate.NewFleet(1, simulate.Engine{Profile: rare}).Days(noon, 30),
		"stale":      history(noon.Add(-5*day), false, nil),
		"unasked":    {{Start: midnight}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, days, noon, quality.InsufficientData) })
	}
}

func TestLastingFaultKeepsItsFindingForThreeWeeks(t *testing.T) {
	for _, sixFields := range []bool{true, false} {
		for _, age := range []time.Duration{2, 4, 7, 14, 20} {
			from := midnight.Add(-age * day)
			r := expect(t, history(noon, sixFields, since(from, slow)), noon, quality.Degraded, quality.Latency)
			if f := r.Findings[0]; !f.Since.Equal(from) || f.Usual > 250 {
				t.Errorf("after %d days: %s", age, f.Text)
			}
		}
	}
	fleet := simulate.NewFleet(1, simulate.Engine{Profile: usual, Faults: since(midnight.Add(-25*day), slow)})
	expect(t, fleet.Days(noon, quality.HistoryDays), noon, quality.Healthy)
}

func TestRareEventsHaveTheirTrueUsualShare(t *testing.T) {
	points := quality.NewCharts(history(noon, false, nil), noon).Hourly("a", quality.OffTopic)
	var values, usuals float64
	for _, p := range points[len(points)/2:] {
		values, usuals = values+p.Value, usuals+p.Usual
	}
	if ratio := usuals / values; math.Abs(ratio-1) > 0.15 {
		t.Errorf("the usual share is %.2f times the true one", ratio)
	}
}

func TestGapForEveryEngineIsNoFault(t *testing.T) {
	days := slices.DeleteFunc(history(noon, false, nil), func(d stats.Day) bool { return d.Start.Equal(midnight.Add(-day)) })
	expect(t, days, noon, quality.Healthy)
}

func TestSurgeOnOneEngineSilencesNoOther(t *testing.T) {
	now := noon.Add(3 * time.Minute)
	days := history(now, false, since(noon, func(p *profile) { p.CallsPerHour *= 100 }))
	if r := quality.Check(days, now)[1]; r.State != quality.Healthy {
		t.Errorf("got %+v", r)
	}
}

func TestLostHoursAreNoSilence(t *testing.T) {
	days := history(noon, false, nil)
	today := days[29].Detail
	today.Hours = today.Hours[:4]
	expect(t, days, noon, quality.Healthy)
}

func TestRhythmsAreLearned(t *testing.T) {
	// Every Wednesday is slow, nights are full of errors, and nobody calls at weekends.
	var faults []simulate.Fault
	for d := midnight.Add(-42 * day); d.Before(midnight.Add(7 * day)); d = d.Add(day) {
		faults = append(faults, simulate.Fault{From: d, Until: d.Add(2 * time.Hour), Change: func(p *profile) { p.Errors = 0.3 }})
		switch d.Weekday() {
		case time.Wednesday:
			faults = append(faults, simulate.Fault{From: d, Until: d.Add(day), Change: slow})
		case time.Saturday:
			faults = append(faults, simulate.Fault{From: d, Until: d.Add(2 * day), Change: silent})
		default:
		}
	}
	for _, now := range []time.Time{midnight.Add(2 * time.Hour), noon, noon.Add(3 * day)} {
		expect(t, history(now, false, faults), now, quality.Healthy)
	}
}

func TestMostlyEmptyEngineIsHealthyUntilAlwaysEmpty(t *testing.T) {
	niche := simulate.Engine{Profile: usual, SixFields: true}
	niche.Empty = 0.95
	now := midnight.Add(day)
	expect(t, simulate.NewFleet(1, niche).Days(now, 30), now, quality.Healthy)
	niche.Faults = since(midnight, func(p *profile) { p.Empty = 1 })
	expect(t, simulate.NewFleet(1, niche).Days(now, 30), now, quality.Degraded, quality.Results, quality.Score)
}

func TestFewHundredBadCallsShowAtAnyTimeOfDay(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	longDay := time.Date(2026, time.October, 25, 0, 0, 0, 0, berlin)
	burst := func(p *profile) { p.CallsPerHour, p.OffTopic = 300*60, 1 }
	for hour := range time.Duration(26) {
		from := longDay.Add(hour * time.Hour)
		now := from.Add(time.Minute)
		expect(t, history(now, false, since(from, burst)), now, quality.Degraded, quality.OffTopic)
	}
}

func TestWeights(t *testing.T) {
	weight := func(days []stats.Day) float64 { return quality.Calibrate(days, noon)[0].Weight }
	failing := func(calls int64) []stats.Day {
		return []stats.Day{{Start: midnight, Totals: stats.Totals{Queries: calls, Errors: calls}}}
	}
	for _, c := range []struct {
		name      string
		days      []stats.Day
		low, high float64
	}{
		{"healthy", history(noon, false, nil), 1, 1},
		{"garbage", history(noon, false, since(noon.Add(-time.Hour), garbage)), 0.01, 0.01},
		{"always garbage", history(noon, false, since(time.Time{}, garbage)), 0.01, 0.1},
		{"slow", history(noon, false, since(midnight, slow)), 0.8, 0.8},
		{"failed three times", failing(3), 0.95, 1},
		{"failed 3,000 times", failing(3000), 0.01, 0.02},
	} {
		if w := weight(c.days); w < c.low || w > c.high {
			t.Errorf("%s: weight %v, want %v to %v", c.name, w, c.low, c.high)
		}
	}
}

func TestScoreScaleIgnoresAFault(t *testing.T) {
	days := history(noon, false, since(midnight.Add(-10*day), func(p *profile) { p.Score /= 10 }))
	if got := usual.Score * quality.Calibrate(days, noon)[0].ScoreScale; math.Abs(got-1) > 0.07 {
		t.Errorf("the usual score scales to %v, want 1", got)
	}
}

// JSON refuses NaN and infinities.
func TestOddStatsGiveFiniteResultsInAnyOrder(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 10 {
		days := history(noon, false, nil)
		for i := range days {
			d := &days[i]
			odd := []*int64{&d.Queries, &d.Errors, &d.ResultsReturned, &d.TotalScore, &d.TotalLatencyMS, &d.Detail.Empty, &d.Detail.OffTopic, &d.Detail.Hours[0].Score}
			*odd[rng.IntN(len(odd))] = []int64{0, 1, -5000, 1 << 50}[rng.IntN(4)]
		}
		results := func() []any {
			all := []any{quality.Check(days, noon), quality.Calibrate(days, noon)}
			charts := quality.NewCharts(days, noon)
			for _, s := range quality.Signals() {
				all = append(all, charts.Daily("a", s), charts.Hourly("a", s))
			}
			return all
		}
		before := results()
		if _, err := json.Marshal(before); err != nil {
			t.Fatal(err)
		}
		rng.Shuffle(len(days), func(i, j int) { days[i], days[j] = days[j], days[i] })
		if !reflect.DeepEqual(before, results()) {
			t.Fatal("the order of the days changed the results")
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, engines := range []int{200, 2000} {
		b.Run(fmt.Sprint(engines), func(b *testing.B) {
			fleet := simulate.NewFleet(1)
			for i := range engines {
				fleet.Engines = append(fleet.Engines, simulate.Engine{Name: fmt.Sprint(i), Profile: usual})
			}
			days := fleet.Days(noon, quality.HistoryDays)
			b.ReportAllocs()
			for b.Loop() {
				quality.Check(days, noon)
			}
		})
	}
}
