package quality_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

const (
	second = time.Second
	minute = time.Minute
	hour   = time.Hour
)

var (
	serverError, badKey = failed(engine.ReasonServer), failed(engine.ReasonAuth)

	flawless = play(phase{0, answered})
	everyday = play(phase{0, mix(0.02, failed(engine.ReasonNetwork), answered)})
)

// report checks the script's engine some time after noon, and that all parts of the report agree.
func (s script) report(t *testing.T, after time.Duration, gates ...stats.Gate) quality.Report {
	t.Helper()
	days, now := s.until(after)
	r := quality.Check(days, now, gates...)[0]
	open := r.Current() != nil
	if open != (r.State == quality.Degraded || r.State == quality.Paused) || open != (len(r.Findings) > 0) || r.Down && !open {
		t.Fatalf("after %v the report contradicts itself: %+v", after, r)
	}
	for n, i := range r.Incidents {
		if n > 0 && (r.Incidents[n-1].Open() || !i.Start.After(r.Incidents[n-1].End)) || i.Text == "" || i.End.After(now) {
			t.Fatalf("after %v got %+v", after, r.Incidents)
		}
	}
	return r
}

func (s script) want(t *testing.T, after time.Duration, state quality.State, incidents int, gates ...stats.Gate) quality.Report {
	t.Helper()
	r := s.report(t, after, gates...)
	if r.State != state || len(r.Incidents) != incidents {
		t.Fatalf("after %v it is %s with %+v, want %s with %d incidents", after, r.State, r.Incidents, state, incidents)
	}
	return r
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestSpentQuotaIsAnIncident(t *testing.T) {
	s := everyday.with(10*minute+30*second, 10*minute, refused(engine.CauseQuota))
	for after := 10*minute + 35*second; after < 13*minute; after += 10 * second {
		if r := s.want(t, after, quality.Degraded, 1); r.Current().Reason != "quota" {
			t.Errorf("after %v got %+v", after, r.Current())
		}
	}
	r := flawless.with(10*minute, hour, refused(engine.CauseQuota)).want(t, 15*minute, quality.Degraded, 1)
	wantText(t, r.Current().Text, "Its quota has been spent since 12:10 UTC on Wed 10 Jun: none of 900 calls was answered (main reason: quota).")
	s.want(t, 20*minute+40*second, quality.Healthy, 1)

	quotas := func(q ...stats.Quota) stats.Gate { return stats.Gate{Engine: "a", Quotas: q} }
	if r := flawless.want(t, 10*minute, quality.Degraded, 1, quotas(stats.Quota{Account: "a"})); !r.Down || r.Current().Reason != "quota" {
		t.Errorf("before the first refusal got %+v", r)
	}
	flawless.want(t, 10*minute, quality.Healthy, 0, quotas(stats.Quota{Account: "a"}, stats.Quota{Account: "spare", Left: 1}))
}

func TestQuotaThatWillNotLastIsOneWarningForItsAccount(t *testing.T) {
	for _, c := range []struct {
		left int64
		in   time.Duration
		want int
	}{{900, 5 * hour, 0}, {900, 30 * minute, 1}, {150, 5 * hour, 1}, {150, 0, 0}} {
		q := stats.Quota{Account: "plan", Period: "day", Limit: 1000, Left: c.left}
		if c.in > 0 {
			q.RunsOut = noon.Add(c.in)
		}
		got := quality.Assess(nil, noon, stats.Gate{Engine: "a", Quotas: []stats.Quota{q}}, stats.Gate{Engine: "b", Quotas: []stats.Quota{q}}).Warnings
		if len(got) != c.want || c.want > 0 && got[0].Account != "plan" {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestSuspendedEngineIsNeverHealthyButKeepsItsWeight(t *testing.T) {
	gate := stats.Gate{Engine: "a", Suspension: &stats.Suspension{Since: noon.Add(10 * minute), Reason: engine.ReasonAuth}}
	days, now := flawless.until(10*minute + second)
	a := quality.Assess(days, now, gate)
	if r, c := a.Reports[0], a.Calibrations[0]; r.State != quality.Degraded || c.State != r.State || !r.Down || r.Findings[0].Reason != "auth" || c.Weight != 1 {
		t.Errorf("got %+v with %+v", r, c)
	}
}

func TestSuspensionIsToldWithoutRepeatingItself(t *testing.T) {
	from := noon.Add(10*minute + 20*second)
	rested := stats.Gate{Engine: "a", Suspension: &stats.Suspension{Since: from, Until: from.Add(15 * second), Reason: engine.ReasonServer}}
	byHand := stats.Gate{Engine: "a", Suspension: &stats.Suspension{Since: from, Operator: true}}
	const trial = " It stays suspended until a trial call is answered; the next is due at 12:10:35."
	for want, r := range map[string]quality.Report{
		"It has been suspended since 12:10 UTC on Wed 10 Jun (main reason: server)." + trial: flawless.report(t, 10*minute+21*second, rested),
		"It has been suspended since 12:10 UTC on Wed 10 Jun. 30 of 90 calls have had no answer in that time (main reason: server)." + trial: flawless.
			gated(10*minute+20*second, minute, serverError).report(t, 10*minute+30*second, rested),
		"An operator has kept it suspended since 12:10 UTC on Wed 10 Jun. 30 of 90 calls have had no answer in that time (main reason: operator). It stays suspended until it is resumed.": flawless.
			with(10*minute+20*second, minute, paused).report(t, 10*minute+30*second, byHand),
	} {
		wantText(t, r.Current().Text, want)
	}
}

func TestOutageIsFoundWithin15SecondsHoweverManyCameBefore(t *testing.T) {
	for name, outage := range map[string]func(script, time.Duration, time.Duration, call) script{"gated": script.gated, "bare": script.with} {
		for _, length := range []time.Duration{15 * second, 40 * second, 100 * second} {
			t.Run(fmt.Sprint(name, "/", length), func(t *testing.T) {
				s, at := everyday, 3*minute+20*second
				for n := range 12 {
					s = outage(s, at, length, serverError)
					s.want(t, at+15*second, quality.Degraded, n+1)
					at += length + 3*minute + 7*second
					s.want(t, at, quality.Healthy, n+1)
				}
				points := quality.NewCharts(s.until(at)).Minutely("a", quality.Unanswered)
				if p := points[len(points)-2]; p.Usual > 0.04 || p.High > 0.15 {
					t.Errorf("the usual has become %+v", p)
				}
			})
		}
	}
}

func TestIncidentsAddUpToTheStoredCallsAtAnyAge(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for trial := range 12 {
		s, outage := flawless, []func(script, time.Duration, time.Duration, call) script{script.gated, script.with}[trial%2]
		s.perSecond = []float64{3, 1, 5}[trial%3]
		for n := range time.Duration(4) {
			s = outage(s, hour+n*15*minute+time.Duration(rng.IntN(300))*second, time.Duration(15+rng.IntN(150))*second, serverError)
		}
		var told []time.Time
		for _, after := range []time.Duration{2 * hour, 4*hour + 3*minute, 4*hour + 25*minute, 4*hour + 58*minute, 6 * hour} {
			days, _ := s.until(after)
			want, _ := quality.Lost(&days[0].Detail.Counts)
			r := s.report(t, after)
			for _, i := range r.Incidents {
				if want -= i.Lost; after == 2*hour {
					told = append(told, i.Start)
				}
				if i.Reason != "server" || i.Open() {
					t.Errorf("trial %d after %v: got %+v", trial, after, i)
				}
			}
			if want != 0 || len(told) != 4 || after == 6*hour && len(r.Incidents) != 1 {
				t.Errorf("trial %d after %v: %d lost calls are not in %+v", trial, after, want, r.Incidents)
			}
			for _, start := range told {
				if i := r.Incident(start); i == nil || i.Start.After(start) {
					t.Errorf("trial %d after %v: the incident of %v has become %+v", trial, after, start, i)
				}
			}
		}
	}
}

func TestEverydayFailuresAreNoIncident(t *testing.T) {
	everyday.want(t, 11*hour, quality.Healthy, 0)
}

func TestMendLeavesNothingStale(t *testing.T) {
	from, mended := 10*minute+20*second, 14*minute+40*second
	gated, bare := everyday.gated(from, mended-from, serverError), everyday.with(from, mended-from, serverError)
	for after := mended + 5*second; after < mended+90*second; after += second {
		gated.want(t, after, quality.Healthy, 1)
		r := bare.report(t, after)
		if i := r.Current(); len(r.Incidents) != 1 || i != nil && (len(r.Recovered) > 0 || r.Down || after > mended+25*second ||
			!strings.HasPrefix(i.Text, "Calls are being answered again") || len(r.Findings) > 1 || strings.Contains(r.Findings[0].Text, "%")) {
			t.Fatalf("after %v got %+v", after, r)
		}
	}
}

func TestOutageOfAQuietEngineStaysEnded(t *testing.T) {
	for _, rate := range []float64{0.1, 0.2, 0.5} {
		s := play(phase{0, mix(0.05, serverError, answered)}).with(30*minute+10*second, 3*minute, serverError)
		s.perSecond = rate
		for after := 35*minute + 30*second; after < 45*minute; after += 20 * second {
			s.want(t, after, quality.Healthy, 1)
		}
	}
}

func TestReasonIsTheProvidersLatest(t *testing.T) {
	from := 10*minute + 58*second
	for name, c := range map[string]struct {
		script script
		want   string
	}{
		"an expired key":      {everyday.gated(from, 5*minute, badKey), "auth"},
		"one call to wait on": {everyday.with(from, second/3, limited).with(from+second/3, 5*minute, refused(engine.CauseSuspended)), "rate_limited"},
		"503 and then 401":    {everyday.with(from, 4*minute, serverError).with(from+4*minute, 70*second, badKey), "auth"},
		"the same, gated":     {everyday.gated(from, 3*minute, serverError).gated(from+3*minute, 2*minute, badKey), "auth"},
	} {
		for _, after := range []time.Duration{from + 4*minute + 10*second, 30 * minute} {
			r := c.script.report(t, after)
			if len(r.Incidents) != 1 || r.Incidents[0].Reason != c.want || r.Incidents[0].Findings[0].Reason != c.want {
				t.Errorf("%s after %v: got %+v, want %s", name, after, r.Incidents, c.want)
			}
		}
	}
	r := flawless.with(10*minute, 4*minute, serverError).with(14*minute, minute, badKey).want(t, 20*minute, quality.Healthy, 1)
	wantText(t, r.Incidents[0].Text, "900 of 900 calls got no answer from 12:10 UTC on Wed 10 Jun until 12:15 UTC on Wed 10 Jun (main reason: auth, and before that server).")
}

func TestFaultThatDipsIsOneIncident(t *testing.T) {
	for name, bad := range map[string]call{"off topic": offTopic, "empty": empty, "failed": serverError} {
		for _, healthy := range []time.Duration{0, 2 * minute, 30 * minute} {
			if name == "empty" && healthy == 0 {
				continue // an engine may rightly be 97% empty
			}
			s := play(phase{0, answered}, phase{healthy, bad}, phase{healthy + 10*minute, mix(0.97, bad, answered)}, phase{healthy + 30*minute, bad}, phase{healthy + 35*minute, answered})
			for after := healthy + 2*minute; after < healthy+35*minute; after += 65 * second {
				if r := s.want(t, after, quality.Degraded, 1); !r.Current().Start.Equal(noon.Add(healthy)) || len(r.Recovered) > 0 {
					t.Fatalf("%s after %v: got %+v", name, after, r)
				}
			}
			if r := s.report(t, healthy+37*minute); r.Current() != nil {
				t.Errorf("%s: got %+v", name, r.Current())
			}
		}
	}
}

func TestYoungEnginesFaultDoesNotBecomeUsual(t *testing.T) {
	for _, bad := range []call{serverError, offTopic} {
		play(phase{0, answered}, phase{3 * minute, mix(0.35, bad, answered)}).want(t, 2*hour, quality.Degraded, 1)
	}
}

func TestOutageInTheFirstMinutesIsListed(t *testing.T) {
	for _, outage := range []func(script, time.Duration, time.Duration, call) script{script.gated, script.with} {
		s := outage(flawless, 25*second, 45*second, serverError)
		for _, after := range []time.Duration{130 * second, 10 * minute} {
			if r := s.report(t, after); len(r.Incidents) != 1 || r.Incidents[0].Lost != 135 {
				t.Errorf("after %v got %+v", after, r.Incidents)
			}
		}
	}
}

func TestIncidentDoesNotEndBeforeAnAnswer(t *testing.T) {
	s := play(phase{0, answered}, phase{5*minute + 5*second, serverError}, phase{6*minute + 5*second, unasked}, phase{7 * minute, serverError})
	s.perSecond = 0.15
	for after := 6 * minute; after < 9*minute; after += 5 * second {
		s.want(t, after, quality.Degraded, 1)
	}
}

func TestFirstNightsAndWeekendsRhythmIsNoFaultButAStepIs(t *testing.T) {
	saturday := midnight.Add(3 * day)
	faults := []simulate.Fault{newFrom(noon), {From: saturday, Until: saturday.Add(2 * day), Change: func(p *profile) { p.Results *= 0.7 }}}
	for n := range time.Duration(9) { // results sink for nine hours, and rise again
		faults = append(faults, simulate.Fault{From: noon.Add((n + 5) * hour), Until: noon.Add((23 - n) * hour), Change: func(p *profile) { p.Results *= 0.95 }})
	}
	for _, now := range []time.Time{noon.Add(14 * hour), saturday.Add(6 * hour), saturday.Add(40 * hour)} {
		expect(t, calm(200, faults...).Days(now, 6), now, quality.Healthy)
		broken := slices.Concat(faults, since(now.Add(-hour), func(p *profile) { p.Results *= 0.7 }))
		expect(t, calm(200, broken...).Days(now, 6), now, quality.Degraded, quality.Results)
	}
}

func TestStrongRhythmIsNoFaultInTheFirstWeek(t *testing.T) {
	for seed := range uint64(30) {
		born := midnight.Add(time.Duration(8+seed%9)*hour + time.Duration(seed%4)*day - 2*day)
		fleet := simulate.NewFleet(seed, simulate.Engine{Name: "a", Profile: usual, Faults: []simulate.Fault{newFrom(born)}})
		fleet.Weekly, fleet.Daily = 0.25, 0.2
		for _, now := range []time.Time{born.Add(17 * hour), born.Add(19 * hour), midnight.Add(4*day + 2*hour), midnight.Add(5*day + hour)} {
			if r := quality.Check(fleet.Days(now, 8), now)[0]; len(r.Incidents) > 0 {
				t.Errorf("seed %d at %v: %s", seed, now.Format(time.ANSIC), r.Incidents[0].Text)
			}
		}
	}
}

func TestEngineThatLosesARaceIsNotSaidToFail(t *testing.T) {
	r := play(phase{0, canceled}).want(t, 5*minute, quality.Degraded, 1)
	wantText(t, r.Current().Text, "Its callers have given up first since 12:00 UTC on Wed 10 Jun, after 120 ms on average: none of 900 calls was answered.")
}

func TestOperatorsSuspensionIsNeverAnAlert(t *testing.T) {
	from, until := 10*minute+20*second, 15*minute+30*second
	s := everyday.with(from, until-from, paused)
	gate := stats.Gate{Engine: "a", Suspension: &stats.Suspension{Since: noon.Add(from), Operator: true}}
	for after := from + second; after < until; after += 19 * second {
		if r := s.want(t, after, quality.Paused, 1, gate); !r.Current().Operator || r.Down {
			t.Errorf("after %v got %+v", after, r)
		}
	}
	for _, after := range []time.Duration{until + second, until + 40*second, 5 * hour} {
		if r := s.want(t, after, quality.Healthy, 1); !r.Incidents[0].Operator || r.Incidents[0].Lost < 930 || len(r.Recovered) > 0 {
			t.Errorf("after %v got %+v", after, r)
		}
	}
}

func TestOutageBesideAnOperatorsSuspensionKeepsItsOwnReason(t *testing.T) {
	for offset := time.Duration(0); offset < minute; offset += 7 * second {
		for _, outage := range []time.Duration{25 * second, 3 * minute} {
			from := 10*minute + offset
			for order, s := range map[string]script{
				"after":  everyday.with(from, 2*minute, paused).with(from+2*minute, outage, badKey),
				"before": everyday.with(from, outage, badKey).with(from+outage, 2*minute, paused),
			} {
				if i := s.want(t, 20*minute, quality.Healthy, 1).Incidents[0]; i.Operator || i.Reason != "auth" || i.Findings[0].Reason != "auth" {
					t.Errorf("%v %s the suspension, from %v: got %+v", outage, order, from, i)
				}
			}
		}
	}
}

func TestOneTenantsKeyIsNoIncidentButAnOutageIs(t *testing.T) {
	for name, lost := range map[string]call{
		"dead key":   func(c *stats.Counts) { badKey(c); c.Tenant.Auth++ },
		"rate limit": func(c *stats.Counts) { limited(c); c.Tenant.RateLimited++ },
		"quota":      func(c *stats.Counts) { failed(engine.ReasonQuota)(c); c.Tenant.Quota++ },
		"blocked":    func(c *stats.Counts) { c.ByStatus[engine.StatusBlocked]++; c.Tenant.Blocked++ },
		"suspended":  func(c *stats.Counts) { refused(engine.CauseSuspended)(c); c.Tenant.Refused++ },
		"spent":      func(c *stats.Counts) { refused(engine.CauseQuota)(c); c.Tenant.Refused++ },
	} {
		t.Run(name, func(t *testing.T) {
			s := play(phase{0, answered}, phase{5 * minute, mix(0.7, lost, answered)}, phase{10 * minute, lost}, phase{15 * minute, mix(0.7, lost, serverError)})
			s.want(t, 10*minute, quality.Healthy, 0)
			s.want(t, 15*minute, quality.Healthy, 0)
			if r := s.want(t, 17*minute, quality.Degraded, 1); !r.Down || r.Current().Reason != "server" {
				t.Errorf("got %+v", r)
			}
		})
	}
}

// chained marks a call as a chain's, and hard as one whose query an earlier engine could not answer.
func chained(inner call) call { return func(c *stats.Counts) { inner(c); c.Chained.Answered++ } }

func hard(inner call) call {
	return func(c *stats.Counts) {
		chained(inner)(c)
		c.Results, c.Score, c.LatencyMicros = c.Results/3, c.Score/3, c.LatencyMicros*3
		c.Backup = stats.BackupCalls{Calls: 1, OK: c.ByStatus[engine.StatusOK], Empty: c.Empty, OffTopic: c.OffTopic}
	}
}

func TestBackupIsNotDegradedByHardQueries(t *testing.T) {
	easy := mix(0.05, empty, answered)
	for name, usually := range map[string]call{
		"always empty":     empty,
		"always off topic": offTopic,
		"mostly either":    mix(0.7, empty, mix(0.8, offTopic, answered)),
	} {
		// A first engine that is empty or late for every query has them all marked as hard.
		for how, outage := range map[string]call{"fails": chained(easy), "is empty": hard(easy)} {
			t.Run(name+", first engine "+how, func(t *testing.T) {
				s := play(phase{0, mix(0.1, hard(usually), unasked)}).with(0, 20*minute, outage).with(2*hour, 10*minute, outage).with(5*hour, hour, outage)
				for after := 5 * minute; after < 8*hour; after += 71 * minute {
					s.want(t, after, quality.Healthy, 0)
					if c := quality.Calibrate(s.until(after))[0]; c.Weight != 1 {
						t.Fatalf("after %v got %+v", after, c)
					}
				}
			})
		}
	}
}

func TestBackupThatIsNoLongerNeededIsNotSilent(t *testing.T) {
	days := history(noon, false, since(midnight, silent))
	days[0].Detail.Chained.Answered = 1
	expect(t, days, noon, quality.Healthy)
}

func TestBrokenBackupIsFound(t *testing.T) {
	usually := mix(0.2, hard(mix(0.6, empty, mix(0.3, offTopic, answered))), unasked)
	for name, c := range map[string]struct {
		broken call
		signal quality.Signal
	}{
		"fails":                  {mix(0.2, hard(serverError), unasked), quality.Unanswered},
		"is empty":               {mix(0.2, hard(empty), unasked), quality.Empty},
		"is off topic":           {mix(0.2, hard(offTopic), unasked), quality.OffTopic},
		"is empty for easy ones": {chained(empty), quality.Empty},
	} {
		t.Run(name, func(t *testing.T) {
			s := play(phase{0, usually}).with(30*minute, 10*minute, c.broken)
			if r := s.want(t, 35*minute, quality.Degraded, 1); r.Findings[0].Signal != c.signal {
				t.Errorf("got %+v", r.Findings)
			}
			s.want(t, 43*minute, quality.Healthy, 1)
		})
	}
}

func TestChangeOfQueriesIsNoEnginesFault(t *testing.T) {
	states := func(after time.Duration, empties ...float64) (got string) {
		var days []stats.Day
		for n, share := range empties {
			s := play(phase{0, mix(0.05, empty, answered)}, phase{20*minute + 30*second, mix(share, empty, answered)})
			s.name, s.perSecond = fmt.Sprint(n), 3+float64(n)/10
			own, _ := s.until(after)
			days = append(days, own...)
		}
		for _, r := range quality.Check(days, noon.Add(after)) {
			got += string(r.State[0])
		}
		return got
	}
	for _, after := range []time.Duration{22 * minute, 40 * minute, 5 * hour} {
		wantText(t, states(after, 0.6, 0.3, 0.05, 0.05, 0.05), "hhhhh")
		wantText(t, states(after, 1, 0.5, 0.05), "hhh")
		wantText(t, states(after, 0.6, 0.05, 0.05), "dhh")
		wantText(t, states(after, 1, 1, 0.05), "ddh")
	}
}

func TestStrayDailyTotalsHideNoStop(t *testing.T) {
	last := midnight.Add(-5 * hour)
	for _, name := range []string{"a", "other"} {
		stray := stats.Day{Engine: name, Start: midnight, Totals: stats.Totals{Queries: 1}}
		if stop := quality.Assess(append(history(last, false, nil), stray), noon).Stopped; stop == nil || stop.Since.Sub(last).Abs() > 3*minute {
			t.Errorf("with a call of %s got %+v", name, stop)
		}
		stray.Queries = 1000
		if stop := quality.Assess(append(history(last, false, nil), stray), noon).Stopped; stop != nil {
			t.Errorf("with a tracker that goes on got %+v", stop)
		}
	}
}

func TestEngineThatIsLongSilentHasNoRecentCalls(t *testing.T) {
	if r := quality.Check(history(noon, false, since(noon.Add(-25*day), silent)), noon)[0]; r.Recent != (quality.Recent{}) {
		t.Errorf("got %+v", r.Recent)
	}
}

func TestIncidentsBeforeTheHistoryAreListedToo(t *testing.T) {
	var faults []simulate.Fault
	for _, age := range []time.Duration{88, 60, 43, 20} { // the third spans the edge
		faults = append(faults, simulate.Fault{From: midnight.Add(-age * day), Until: midnight.Add(3*day - age*day), Change: failing})
	}
	days := lone(noon, 90, faults...)
	all := quality.NewCharts(days, noon).Incidents(quality.Check(days, noon)[0])
	if !slices.EqualFunc(all, faults, func(i quality.Incident, f simulate.Fault) bool { return i.Start.Equal(f.From) && i.End.Equal(f.Until) }) {
		t.Errorf("got %+v", all)
	}
}

func TestFirstNightsAndWeekendsRaiseNoAlarm(t *testing.T) {
	for name, open := range map[string]func(time.Time) bool{
		"office":   func(t time.Time) bool { return t.Weekday()%6 != 0 && t.Hour() >= 9 && t.Hour() < 17 },
		"weekdays": func(t time.Time) bool { return t.Weekday()%6 != 0 },
		"shop":     func(t time.Time) bool { return t.Weekday() != time.Sunday && t.Hour() >= 8 && t.Hour() < 20 },
	} {
		for _, beside := range []bool{false, true} {
			closed := []simulate.Fault{newFrom(noon)}
			for at := noon; at.Before(noon.Add(14 * day)); at = at.Add(hour) {
				if n := len(closed) - 1; !open(at) && closed[n].Until.Equal(at) {
					closed[n].Until = at.Add(hour)
				} else if !open(at) {
					closed = append(closed, simulate.Fault{From: at, Until: at.Add(hour), Change: silent})
				}
			}
			fleet := calm(60, closed...)
			if beside {
				fleet.Engines = append(fleet.Engines, simulate.Engine{Name: "b", Profile: usual, Faults: closed[:1]})
			}
			for after := 5*hour + 20*minute; after < 13*day; after += 11 * hour {
				now := noon.Add(after)
				if a := quality.Assess(fleet.Days(now, 2+int(after/day)), now); a.Stopped != nil || a.Reports[0].State == quality.Degraded {
					t.Errorf("%s at %v: got %+v, %+v", name, now.Format(time.ANSIC), a.Stopped, a.Reports[0].Findings)
				}
			}
		}
	}
}

func TestCallsWhoseHourValkeyLostDateNoIncident(t *testing.T) {
	from, restart := 20*minute, 25*minute
	for _, outage := range []func(script, time.Duration, time.Duration, call) script{script.gated, script.with} {
		for _, begun := range []time.Duration{0, 40 * minute} { // the restart is in the first hour, or a later one
			for _, after := range []time.Duration{restart + minute, restart + 15*minute} {
				days, now := outage(everyday, begun+from, 10*minute, serverError).until(begun + after)
				// Writers send the day's totals again, but not its hours and minutes.
				d, known := days[0].Detail, noon.Add(begun+restart)
				d.Minutes = slices.DeleteFunc(d.Minutes, func(m stats.Minute) bool { return m.Start.Before(known) })
				d.Hours = []stats.Hour{{Start: known.Truncate(hour)}}
				for _, m := range d.Minutes {
					d.Hours[0].Add(&m.Counts)
				}
				if all := quality.Check(days, now)[0].Incidents; len(all) != 1 || !all[0].Start.Equal(known) {
					t.Errorf("after %v got %+v, want one incident from %v", after, all, known)
				}
				d.Minutes = nil // they have expired
				if i := quality.Check(days, now)[0].Incident(midnight); i != nil && i.Start.Before(d.Hours[0].Start) {
					t.Errorf("after %v, without minutes, got %+v", after, i)
				}
			}
		}
	}
}

func TestFirstNightsRhythmInTheAnswersIsNoFault(t *testing.T) {
	for seed := range uint64(30) {
		born := midnight.Add(time.Duration(8+seed%9) * hour)
		e := simulate.Engine{Name: "a", Profile: usual, Faults: []simulate.Fault{newFrom(born)}}
		e.CallsPerHour, e.Empty, e.OffTopic = 1000, 0.2, 0.05
		fleet := simulate.NewFleet(seed, e)
		fleet.Noise, fleet.Daily = 0, 0.2 // the noise of days would be a step at midnight
		for _, now := range []time.Time{midnight.Add(day + 3*hour), midnight.Add(day + 8*hour)} {
			if r := quality.Check(fleet.Days(now, 2), now)[0]; len(r.Incidents) > 0 {
				t.Errorf("seed %d at %v: %s", seed, now.Format(time.ANSIC), r.Incidents[0].Text)
			}
		}
	}
}

// The first hour has lost its minutes, and the next minute's few calls were all on topic.
func TestOneLuckyMinuteIsNotUsual(t *testing.T) {
	born, now := midnight.Add(23*hour), midnight.Add(27*hour)
	e := simulate.Engine{Name: "a", Profile: usual, Faults: []simulate.Fault{newFrom(born)}}
	e.CallsPerHour, e.Errors, e.Empty, e.OffTopic = 1500, 0.1, 0.3, 0.1
	fleet := simulate.NewFleet(17, e)
	fleet.Weekly, fleet.Daily = 0.25, 0.2
	if p := quality.NewCharts(fleet.Days(now, 2), now).Hourly("a", quality.OffTopic)[0]; p.Usual < 0.1 {
		t.Errorf("got %+v", p)
	}
}
