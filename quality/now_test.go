package quality_test

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

func failing(p *profile)  { p.Errors, p.Reason = 1, engine.ReasonNetwork }
func hung(p *profile)     { p.Canceled = 1 }
func allEmpty(p *profile) { p.Empty = 1 }

// outages are the ways in which an engine can answer nothing, by their reason.
var outages = map[string]func(*profile){
	"network":      failing,
	"timeout":      func(p *profile) { p.Errors, p.Timeouts = 0, 1 },
	"blocked":      func(p *profile) { p.Errors, p.Blocked = 0, 1 },
	"rate_limited": func(p *profile) { p.Errors, p.RateLimited = 0, 1 },
	"canceled":     hung,
	"bad_request":  func(p *profile) { p.BadRequests = 1 },
	"refused":      func(p *profile) { p.Refused = 1 },
	"suspended":    func(p *profile) { p.Refused, p.Cause = 1, engine.CauseSuspended },
}

// lone returns so many days of one usual engine, with faults.
func lone(now time.Time, days int, faults ...simulate.Fault) []stats.Day {
	return simulate.NewFleet(1, simulate.Engine{Name: "a", Profile: usual, Faults: faults}).Days(now, days)
}

// busyFrom makes five calls a second from a time on. To simulate that for weeks would be slow.
func busyFrom(from time.Time) simulate.Fault {
	return simulate.Fault{From: from, Change: func(p *profile) { p.CallsPerHour = 5 * 3600 }}
}

// busyBefore is busyFrom for an engine that will have an outage. A refusal takes
// the reason of the failures before it, so then there are none.
func busyBefore(reason string, from time.Time) simulate.Fault {
	return simulate.Fault{From: from, Change: func(p *profile) {
		if busyFrom(from).Change(p); reason == "refused" || reason == "suspended" {
			p.Errors = 0
		}
	}}
}

// newFrom leaves an engine without calls before a time.
func newFrom(from time.Time) simulate.Fault { return simulate.Fault{Until: from, Change: silent} }

func assess(days []stats.Day, now time.Time) (quality.Report, quality.Calibration) {
	a := quality.Assess(days, now)
	return a.Reports[0], a.Calibrations[0]
}

func wantDown(t *testing.T, days []stats.Day, now time.Time, reason string) quality.Report {
	t.Helper()
	r, c := assess(days, now)
	if r.State != quality.Degraded || !r.Down || r.Findings[0].Reason != reason || c.Weight != 0.01 {
		t.Fatalf("got %+v with weight %v, want it down for %s", r, c.Weight, reason)
	}
	if want := "none of " + quality.Traffic.Format(float64(r.Recent.Calls)) + " was answered"; !strings.Contains(r.Findings[0].Text, want) {
		t.Errorf("%q lacks %q", r.Findings[0].Text, want)
	}
	return r
}

func wantWell(t *testing.T, days []stats.Day, now time.Time) quality.Report {
	t.Helper()
	r, c := assess(days, now)
	if r.State == quality.Degraded || c.Weight != 1 {
		t.Fatalf("at %v got %+v with %+v, want no finding and weight 1", now, r, c)
	}
	return r
}

func TestEngineThatAnswersNothingIsDownAtAnyAge(t *testing.T) {
	for reason, change := range outages {
		t.Run(reason, func(t *testing.T) {
			always, from := simulate.Fault{Change: change}, noon.Add(-20*time.Minute)
			wantDown(t, lone(noon, 1, always, newFrom(from)), noon, reason)
			wantDown(t, lone(noon, 30, always), noon, reason)
			r := wantDown(t, lone(noon, 30, simulate.Fault{From: from, Change: change}), noon, reason)
			if got := r.Findings[0].Since; got.Sub(from).Abs() > 2*time.Minute {
				t.Errorf("since %v, want %v", got, from)
			}
		})
	}
}

func TestPlainFailureNeverBecomesUsual(t *testing.T) {
	for _, days := range []int{1, 30} {
		for signal, change := range map[quality.Signal]func(*profile){
			quality.Empty:      allEmpty,
			quality.OffTopic:   garbage,
			quality.Partial:    func(p *profile) { p.Partial = 1 },
			quality.Unanswered: func(p *profile) { p.Errors = 0.9 },
		} {
			r, _ := assess(lone(noon, days, simulate.Fault{Change: change}), noon)
			if len(r.Findings) != 1 || r.Findings[0].Signal != signal {
				t.Errorf("after %d days got %+v, want a finding on %s", days, r, signal)
			}
		}
		sixFields := simulate.NewFleet(1, simulate.Engine{Profile: usual, SixFields: true, Faults: since(time.Time{}, failing)})
		wantDown(t, sixFields.Days(noon, days), noon, "error")
	}
}

func TestEveryAnswerTurningEmptyOrPartialIsOneFinding(t *testing.T) {
	from := noon.Add(-15 * time.Minute)
	expect(t, history(noon, false, since(from, allEmpty)), noon, quality.Degraded, quality.Empty)
	expect(t, history(noon, false, since(from, func(p *profile) { p.Partial = 1 })), noon, quality.Degraded, quality.Partial)
}

func TestDeadEngineStaysDownBehindABreaker(t *testing.T) {
	died := noon.Add(-5 * time.Hour)
	dead, opened := simulate.Fault{From: died, Change: failing}, died.Add(10*time.Minute)
	for name, breaker := range map[string]func(*profile){
		"refusals are counted":     func(p *profile) { p.Refused = 0.99 },
		"refusals are not counted": silent,
	} {
		t.Run(name, func(t *testing.T) {
			wantDown(t, history(noon, false, []simulate.Fault{dead, {From: opened, Change: breaker}}), noon, "network")
		})
	}
}

func TestOutageShowsIn30SecondsAndClearsIn2Minutes(t *testing.T) {
	from, until := midnight.Add(16*time.Hour+36*time.Minute), midnight.Add(16*time.Hour+46*time.Minute)
	for reason, change := range outages {
		for _, days := range []int{1, 20} {
			t.Run(fmt.Sprint(reason, "/", days), func(t *testing.T) {
				faults := []simulate.Fault{busyBefore(reason, from.Add(-2*time.Minute)), {From: from, Until: until, Change: change}}
				if days == 1 {
					faults = append(faults, newFrom(faults[0].From))
				}
				for _, now := range []time.Time{from.Add(10 * time.Second), until} {
					r := wantDown(t, lone(now, days, faults...), now, reason)
					want := "Every call has failed since 16:36 UTC on Wed 10 Jun: "
					if reason == "canceled" {
						want = "Its callers have given up first since 16:36 UTC on Wed 10 Jun, after "
					}
					if text := r.Findings[0].Text; !strings.HasPrefix(text, want) {
						t.Errorf("got %q", text)
					}
				}
				for _, after := range []time.Duration{30 * time.Second, 2 * time.Minute, 10 * time.Minute} {
					now := until.Add(after)
					r := wantWell(t, lone(now, days, faults...), now)
					if len(r.Recovered) != 1 || !r.Recovered[0].Since.Equal(from) || !r.Recovered[0].Until.Equal(until) {
						t.Errorf("after %v got %+v", after, r.Recovered)
					}
				}
			})
		}
	}
}

// shifted returns days as a sender would store them whose clock is half a minute
// behind: each minute holds half of its own calls, and half of the minute before.
func shifted(days []stats.Day) []stats.Day {
	minutes := days[len(days)-1].Detail.Minutes
	for i := len(minutes) - 1; i > 0; i-- {
		minutes[i].Add(&minutes[i-1].Counts)
	}
	return days
}

func TestOutageThatBeginsAndEndsWithinAMinute(t *testing.T) {
	from, until := noon.Add(20*time.Minute), noon.Add(30*time.Minute)
	for _, reason := range []string{"network", "timeout", "suspended"} {
		for _, begun := range []time.Time{{}, noon} {
			at := func(now time.Time) []stats.Day {
				return shifted(lone(now, 20, newFrom(begun.Add(1)), busyBefore(reason, noon), simulate.Fault{From: from, Until: until, Change: outages[reason]}))
			}
			now := from.Add(30 * time.Second)
			if r, _ := assess(at(now), now); r.State != quality.Degraded || !r.Findings[0].Since.Equal(from) {
				t.Errorf("%s: got %+v", reason, r)
			}
			if r := wantDown(t, at(until), until, reason); !r.Findings[0].Since.Equal(from) {
				t.Errorf("%s: got %+v", reason, r)
			}
			now = until.Add(90 * time.Second)
			wantWell(t, at(now), now)
		}
	}
}

func TestOutageBehindABreakerHasTheReasonThatOpenedIt(t *testing.T) {
	opened := noon.Add(20 * time.Minute)
	now := opened.Add(time.Minute)
	days := lone(now, 2, busyFrom(noon),
		simulate.Fault{From: opened.Add(-time.Minute), Change: func(p *profile) { p.Errors, p.Reason = 0.1, engine.ReasonAuth }},
		simulate.Fault{From: opened, Change: outages["suspended"]})
	wantDown(t, days, now, "auth")
}

// withMinute returns 20 usual days, and then a minute from noon that has these counts.
func withMinute(c stats.Counts, faults ...simulate.Fault) []stats.Day {
	days := lone(noon, 20, faults...)
	today := days[len(days)-1].Detail
	today.Minutes = append(today.Minutes, stats.Minute{Start: noon, Counts: c})
	return days
}

func TestOneUsersOddQueriesAreNoFault(t *testing.T) {
	for name, odd := range map[string]stats.Counts{
		"no score":   {Results: 50},
		"one result": {Results: 5, Score: 10_000},
		"empty":      {Empty: 5},
		"off topic":  {Results: 50, Score: 10_000, OffTopic: 5},
	} {
		t.Run(name, func(t *testing.T) {
			odd.ByStatus[engine.StatusOK] = 5
			wantWell(t, withMinute(odd), noon.Add(time.Minute))
		})
	}
}

func TestOneSlowCallIsNoFaultButAHangShowsWithinItsMinute(t *testing.T) {
	const answers = 25
	busy := busyFrom(noon.Add(-20 * time.Minute))
	minute := func(status engine.Status, calls int64, each time.Duration) []stats.Day {
		c := stats.Counts{Results: 10 * answers, Score: 2000 * answers}
		c.ByStatus[engine.StatusOK], c.ByStatus[status] = answers, calls
		c.LatencyMicros = answers*usual.Latency.Microseconds() + calls*each.Microseconds()
		return withMinute(c, busy)
	}
	now := noon.Add(20 * time.Second)
	wantWell(t, minute(engine.StatusTimeout, 1, 30*time.Second), now)
	expect(t, minute(engine.StatusCanceled, 75, time.Second), now, quality.Degraded, quality.Latency)
}

func TestQuietEngineIsDownAfterFiveErrors(t *testing.T) {
	days := lone(noon, 20, simulate.Fault{From: noon.Add(-time.Minute), Change: func(p *profile) { p.Errors, p.CallsPerHour = 0, 600 }})
	today := days[len(days)-1].Detail
	var failed stats.Counts
	failed.ByStatus[engine.StatusError] = 1
	for n := range time.Duration(5) {
		start := noon.Add(n * 10 * time.Minute)
		today.Minutes = append(today.Minutes, stats.Minute{Start: start, Counts: failed})
		if r, _ := assess(days, start.Add(time.Second)); r.Down != (n == 4) {
			t.Errorf("after %d errors got %+v", n+1, r)
		}
	}
}

func TestSubtleFaultsShowWithinTenMinutes(t *testing.T) {
	from := noon.Add(20 * time.Minute)
	until := from.Add(10 * time.Minute)
	for signal, change := range map[quality.Signal]func(*profile){
		quality.Results:  func(p *profile) { p.Results *= 0.65 },
		quality.Score:    func(p *profile) { p.Score *= 0.65 },
		quality.Latency:  func(p *profile) { p.Latency *= 2 },
		quality.OffTopic: func(p *profile) { p.OffTopic = 0.25 },
		quality.Errors:   func(p *profile) { p.Errors = 0.15 },
	} {
		for _, days := range []int{1, 20} {
			faults := []simulate.Fault{busyFrom(noon), {From: from, Until: until, Change: change}}
			if days == 1 {
				faults = append(faults, newFrom(noon))
			}
			r := expect(t, lone(until, days, faults...), until, quality.Degraded, signal)
			if !r.Findings[0].Since.Equal(from) {
				t.Errorf("got %q, want it since %v", r.Findings[0].Text, from)
			}
			now := until.Add(2 * time.Minute)
			wantWell(t, lone(now, days, faults...), now)
		}
	}
}

func TestWorseningFaultKeepsItsStartAndHasItsValueNow(t *testing.T) {
	from := noon.Add(-39 * time.Hour)
	days := lone(noon, 20,
		simulate.Fault{From: from, Change: func(p *profile) { p.Errors = 0.15 }},
		simulate.Fault{From: noon.Add(-20 * time.Minute), Change: func(p *profile) { p.Errors = 0.95 }})
	r, _ := assess(days, noon)
	f := r.Findings[slices.IndexFunc(r.Findings, func(f quality.Finding) bool { return f.Signal == quality.Errors })]
	if !f.Since.Equal(from) || f.Value < 0.85 || !strings.Contains(f.Text, "has been worse than the usual") {
		t.Errorf("got %+v", f)
	}
}

func TestEngineThatStillAnswersSomeIsNotCalledDown(t *testing.T) {
	from := noon.Add(-10 * time.Minute)
	faults := []simulate.Fault{busyFrom(from), {From: from, Change: func(p *profile) { p.Errors = 0.95 }}}
	var failed stats.Counts
	failed.ByStatus[engine.StatusError] = 25
	if r, _ := assess(withMinute(failed, faults...), noon.Add(5*time.Second)); r.Down || r.State != quality.Degraded {
		t.Errorf("got %+v, want it degraded and not down", r)
	}
	now := noon.Add(2 * time.Minute)
	r := wantDown(t, lone(now, 20, append(faults, simulate.Fault{From: noon, Change: failing})...), now, "network")
	if since := r.Findings[0].Since; !since.Equal(noon) {
		t.Errorf("down since %v, want %v", since, noon)
	}
}

func TestPastIsJudgedWithoutWhatCameLater(t *testing.T) {
	for _, ago := range []time.Duration{20 * time.Minute, 8 * time.Hour} { // with minutes, and without
		from := noon.Add(-ago)
		days := lone(noon, 20, simulate.Fault{From: from, Change: garbage})
		wantWell(t, days, from)
		expect(t, days, from.Add(15*time.Minute), quality.Degraded, quality.OffTopic)
	}
}

func TestRecentCountsEveryCallWithoutAnAnswer(t *testing.T) {
	days := lone(noon, 1, newFrom(noon.Add(-10*time.Minute)), simulate.Fault{From: noon.Add(-10 * time.Minute), Change: func(p *profile) {
		p.CallsPerHour, p.Errors, p.RateLimited, p.Blocked = 12000, 0, 0.6, 0.24
	}})
	r := expect(t, days, noon, quality.Degraded, quality.Unanswered)
	share, _ := quality.Unanswered.OfTotals(stats.Sum(days))
	for _, got := range []float64{share, r.Findings[0].Value, float64(r.Recent.Unanswered) / float64(r.Recent.Calls)} {
		if math.Abs(got-0.84) > 0.06 {
			t.Errorf("%v of the calls got no answer, want 0.84", got)
		}
	}
	if r.Recent.Reason != "rate_limited" || !r.Recent.Since.Equal(noon.Add(-5*time.Minute)) {
		t.Errorf("got %+v", r.Recent)
	}
}

func TestCallersDoingNeitherBlamesNorDilutes(t *testing.T) {
	from := noon.Add(-10 * time.Minute)
	for name, change := range map[string]func(*profile){
		"canceled":    func(p *profile) { p.Canceled = 0.8 },
		"shed":        func(p *profile) { p.Shed = 0.8 },
		"bad queries": func(p *profile) { p.BadRequests = 0.8 },
		"overload":    func(p *profile) { p.Refused, p.Cause = 0.8, engine.CauseOverload },
		"rate":        func(p *profile) { p.Refused, p.Cause = 0.8, engine.CauseRate },
	} {
		t.Run(name, func(t *testing.T) {
			faults := []simulate.Fault{busyFrom(from), {From: from, Change: change}}
			wantWell(t, lone(noon, 20, faults...), noon)
			faults = append(faults, simulate.Fault{From: from, Change: func(p *profile) { p.Errors = 0.3 }})
			if f := expect(t, lone(noon, 20, faults...), noon, quality.Degraded, quality.Errors).Findings[0]; math.Abs(f.Value-0.3) > 0.08 {
				t.Errorf("got %q, want about 30%%", f.Text)
			}
		})
	}
}

func TestEarlierOutagesHideNoLaterFault(t *testing.T) {
	faults := since(noon.Add(-2*time.Hour), func(p *profile) { p.Errors = 0.25 })
	for _, age := range []time.Duration{1, 3, 6, 10} {
		from := midnight.Add(-age*day + age*time.Hour)
		faults = append(faults, simulate.Fault{From: from, Until: from.Add(9 * time.Hour), Change: failing})
	}
	expect(t, lone(noon, 30, faults...), noon, quality.Degraded, quality.Errors)
}

func TestWriterWithoutMinutesIsJudgedByTheHour(t *testing.T) {
	from := noon.Add(-2 * time.Hour)
	days := lone(noon, 20, simulate.Fault{From: from, Change: failing})
	days[len(days)-1].Detail.Minutes = nil
	if r := wantDown(t, days, noon, "network"); !r.Findings[0].Since.Equal(from) {
		t.Errorf("got %+v", r)
	}
}

func TestStoppedStatsAreNotHealthy(t *testing.T) {
	for _, c := range []struct {
		silence   time.Duration
		sixFields bool
	}{{time.Hour, false}, {38 * time.Hour, false}, {10 * day, false}, {38 * time.Hour, true}} {
		for _, age := range []int{2, 5, 30} {
			for _, last := range []time.Time{midnight.Add(2 * time.Hour), noon} {
				days := simulate.NewFleet(1, simulate.Engine{Profile: usual, SixFields: c.sixFields}).Days(last, age)
				a := quality.Assess(days, last.Add(c.silence+time.Minute))
				if c.sixFields && last.Hour() < 12 && a.Stopped == nil && age == 2 {
					continue // a day of history, and under a day without a hash
				}
				if a.Stopped == nil || a.Reports[0].State != quality.InsufficientData || a.Calibrations[0].Weight != 1 {
					t.Fatalf("%+v after %d days, from %v: got %+v", c, age, last, a)
				}
				if !c.sixFields && a.Stopped.Since.Sub(last).Abs() > 3*time.Minute {
					t.Errorf("%s, want since %v", a.Stopped.Text, last)
				}
			}
		}
	}
}

func TestBusyFleetIsStoppedAfterFiveMinutes(t *testing.T) {
	begun := noon.Add(-6 * time.Minute)
	for _, days := range [][]stats.Day{
		lone(noon, 1, busyFrom(noon.Add(-40*time.Minute))),
		lone(noon, 1, newFrom(begun), busyFrom(begun)),
	} {
		if stop := quality.Assess(days, noon.Add(2*time.Minute)).Stopped; stop != nil {
			t.Errorf("one late export gave %q", stop.Text)
		}
		if stop := quality.Assess(days, noon.Add(5*time.Minute)).Stopped; stop == nil || stop.Text != "No stats since 12:00 UTC on Wed 10 Jun." {
			t.Errorf("got %+v", stop)
		}
	}
}

func TestFirstNightThatBeginsAtAClosingTimeIsNoStop(t *testing.T) {
	opening := midnight.Add(9 * hour)
	for open, stopped := range map[time.Duration]bool{8 * hour: false, 9*hour + 31*minute: false, 15 * hour: false, 8*hour + 13*minute: true} {
		closing := opening.Add(open)
		days := lone(closing, 1, newFrom(opening), busyFrom(opening))
		for _, now := range []time.Time{closing.Add(10 * minute), opening.Add(day - minute)} {
			if stop := quality.Assess(days, now).Stopped; stop != nil != stopped {
				t.Errorf("closed at %v, at %v got %+v", closing, now, stop)
			}
		}
		if quality.Assess(days, opening.Add(day+2*hour)).Stopped == nil {
			t.Errorf("closed at %v, a silent second morning is no stop", closing)
		}
	}
}

func TestShortRunIsStoppedAfterAnHour(t *testing.T) {
	from := noon.Add(-5 * time.Minute)
	days := lone(noon, 1, newFrom(from), busyFrom(from))
	if quality.Assess(days, noon.Add(30*time.Minute)).Stopped != nil || quality.Assess(days, noon.Add(time.Hour)).Stopped == nil {
		t.Error("want no stop after half an hour, and one after an hour")
	}
}

func TestStopDoesNotEndAFinding(t *testing.T) {
	days, later := history(noon, false, since(noon.Add(-time.Hour), failing)), noon.Add(3*day)
	if quality.Assess(days, later).Stopped == nil {
		t.Error("the stats have not stopped")
	}
	wantDown(t, days, later, "network")
}

func TestQuietNightsAndWeekendsAreNoStop(t *testing.T) {
	var closed []simulate.Fault
	for d := midnight.Add(-20 * day); d.Before(midnight.Add(7 * day)); d = d.Add(day) {
		if wd := d.Weekday(); wd == time.Saturday || wd == time.Sunday {
			closed = append(closed, simulate.Fault{From: d, Until: d.Add(day), Change: silent})
		}
		closed = append(closed, simulate.Fault{From: d.Add(17*time.Hour + 30*time.Minute), Until: d.Add(day + 8*time.Hour + 40*time.Minute), Change: silent})
	}
	office := simulate.NewFleet(1, simulate.Engine{Profile: usual, Faults: closed})
	office.Engines[0].CallsPerHour = 300
	for _, after := range []time.Duration{
		17*time.Hour + 55*time.Minute, 23 * time.Hour, day + 8*time.Hour + 35*time.Minute, // Wednesday night
		3*day + 12*time.Hour, 5*day + 8*time.Hour + 35*time.Minute, // Saturday to Monday
	} {
		now := midnight.Add(after)
		if a := quality.Assess(office.Days(now, 16), now); a.Stopped != nil || a.Reports[0].State == quality.Degraded {
			t.Errorf("at %v got %+v", now, a)
		}
	}
	friday, monday := midnight.Add(3*day), noon.Add(5*day)
	if quality.Assess(office.Days(friday, 16), monday).Stopped == nil {
		t.Error("a silent Monday morning is no stop")
	}
}

func TestJunkLowersAgreementWithin50Queries(t *testing.T) {
	for _, days := range []int{1, 20} {
		from := midnight.Add(4 * time.Hour)
		fleet := simulate.NewFleet(1)
		for _, name := range []string{"a", "b", "c"} {
			e := simulate.Engine{Name: name, Profile: usual}
			e.Agreement = 0.2
			fleet.Engines = append(fleet.Engines, e)
		}
		fleet.Engines[0].Faults = since(from, func(p *profile) { p.Agreement = 0.005 })
		now := from.Add(30 * time.Minute)
		expect(t, fleet.Days(now, days), now, quality.Degraded, quality.Agreement)
	}
}

func TestReportsDecodeFromTheirJSON(t *testing.T) {
	days := history(noon, false, []simulate.Fault{
		{From: midnight, Until: midnight.Add(5 * time.Hour), Change: garbage},
		{From: noon.Add(-time.Hour), Change: failing},
	})
	for _, now := range []time.Time{noon, noon.Add(day)} {
		want := quality.Assess(days, now)
		if len(want.Reports[0].Findings) == 0 || len(want.Reports[0].Recovered) == 0 {
			t.Fatalf("got %+v", want.Reports[0])
		}
		encoded, err := json.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		var got quality.Assessment
		if err := json.Unmarshal(encoded, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v\nwant %+v", got, err, want)
		}
	}
	var s quality.Signal
	if err := s.UnmarshalText([]byte("colour")); err == nil {
		t.Error("an unknown signal decodes")
	}
}
