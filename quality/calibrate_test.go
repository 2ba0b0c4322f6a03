package quality_test

import (
	"slices"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// feedback returns a day on which an engine won and lost so many comparisons.
func feedback(name string, start time.Time, won, lost int64) stats.Day {
	return stats.Day{
		Engine: name, Start: start, Totals: stats.Totals{Queries: 1000},
		Detail: &stats.Detail{Counts: stats.Counts{Shown: (won + lost) * 1e6, Chosen: won * 1e6}},
	}
}

func TestAnotherGroupLeavesTrustUnchanged(t *testing.T) {
	for _, lead := range []int64{1, 5, 100} {
		web := []stats.Day{feedback("a", midnight, 300+lead, 300-lead), feedback("b", midnight, 300-lead, 300+lead)}
		news := []stats.Day{feedback("c", midnight, 590, 10), feedback("d", midnight, 10, 590)}
		alone, shared := quality.Calibrate(web, noon), quality.Calibrate(append(news, web...), noon)
		if alone[0].Trust != 1 || alone[1].Trust >= 1 || !slices.Equal(alone, shared[:2]) {
			t.Errorf("alone the group has %+v, and beside another %+v", alone, shared[:2])
		}
	}
}

func TestFeedbackOlderThanTheHistoryIsIgnored(t *testing.T) {
	days := []stats.Day{feedback("a", midnight.Add(-quality.HistoryDays*day), 0, 1000), feedback("a", midnight, 0, 0)}
	if c := quality.Calibrate(days, noon)[0]; c.Trust != 1 {
		t.Errorf("got %+v", c)
	}
}

func TestOnlyVotesThatAreCastCostWeight(t *testing.T) {
	agreeing := usual
	agreeing.Agreement = 0.6
	for name, c := range map[string]struct {
		change    func(*profile)
		signal    quality.Signal
		low, high float64
	}{
		"often empty":                 {func(p *profile) { p.Empty = 0.4 }, quality.Empty, 1, 1},
		"always empty":                {func(p *profile) { p.Empty, p.Agreement = 1, 0.001 }, quality.Empty, 1, 1},
		"too empty to agree":          {func(p *profile) { p.Empty, p.Agreement = 0.7, 0.19 }, quality.Agreement, 1, 1},
		"empty, and the rest is junk": {func(p *profile) { p.Empty, p.Agreement = 0.4, 0.02 }, quality.Agreement, 0.01, 0.02},
		"seldom called":               {func(p *profile) { p.CallsPerHour = 1 }, quality.Traffic, 1, 1},
	} {
		a, calibration := assess(simulate.NewFleet(1,
			simulate.Engine{Name: "a", Profile: agreeing, Faults: since(noon.Add(-6*time.Hour), c.change)},
			simulate.Engine{Name: "b", Profile: agreeing}, simulate.Engine{Name: "c", Profile: agreeing},
		).Days(noon, 30), noon)
		found := slices.ContainsFunc(a.Findings, func(f quality.Finding) bool { return f.Signal == c.signal })
		if w := calibration.Weight; !found || w < c.low || w > c.high {
			t.Errorf("%s: weight %v with %+v, want %v to %v with a finding on %v", name, w, a.Findings, c.low, c.high, c.signal)
		}
	}
}

// markLately calls mark on each of engine a's counts since midnight.
func markLately(days []stats.Day, mark func(*stats.Counts)) []stats.Day {
	for _, d := range days {
		if d.Engine != "a" || d.Start.Before(midnight) {
			continue
		}
		mark(&d.Detail.Counts)
		for i := range d.Detail.Hours {
			mark(&d.Detail.Hours[i].Counts)
		}
		for i := range d.Detail.Minutes {
			mark(&d.Detail.Minutes[i].Counts)
		}
	}
	return days
}

func TestTroubleThatIsNotTheEnginesCostsNoWeight(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*profile)
		mark   func(*stats.Counts)
	}{
		"a backup's hard queries": {
			func(p *profile) { p.Empty, p.OffTopic = 0.3, 0.45 },
			func(c *stats.Counts) {
				c.Backup = stats.BackupCalls{Calls: c.Calls(), OK: c.ByStatus[engine.StatusOK], Empty: c.Empty, OffTopic: c.OffTopic}
			},
		},
		"a tenant's dead key": {
			func(p *profile) {
				p.Errors, p.Reason, p.Refused, p.Cause = 0.5, engine.ReasonAuth, 0.5, engine.CauseSuspended
			},
			func(c *stats.Counts) {
				c.Tenant = stats.TenantLosses{Auth: c.ByReason[engine.ReasonAuth], Refused: c.Refused[engine.CauseSuspended]}
			},
		},
	} {
		days := history(noon, false, since(midnight, c.change))
		if _, unmarked := assess(days, noon); unmarked.Weight > 0.5 {
			t.Errorf("%s: the same calls, unmarked, give %+v", name, unmarked)
		}
		if r, marked := assess(markLately(days, c.mark), noon); marked.Weight != 1 {
			t.Errorf("%s: got %+v with %+v", name, marked, r.Findings)
		}
	}
}
