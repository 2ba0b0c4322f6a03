package ranking

import (
	"math"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

var now = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

// record returns a day of 1,000 queries with so many wins and losses.
func record(daysAgo int, won, lost float64) *stats.Day {
	return &stats.Day{
		Start: now.Truncate(24*time.Hour).AddDate(0, 0, -daysAgo), Totals: stats.Totals{Queries: 1000},
		Detail: &stats.Detail{Counts: stats.Counts{Shown: int64((won + lost) * 1e6), Chosen: int64(won * 1e6)}},
	}
}

func trust(days ...*stats.Day) float64 { return Trust(days, now) }

func TestTrustFallsWithTheEvidence(t *testing.T) {
	last := 1.0
	for _, scale := range []float64{0.01, 0.1, 1, 10} {
		winner, loser := trust(record(0, 11*scale, 9*scale)), trust(record(0, 9*scale, 11*scale))
		if winner != 1 || loser >= last || scale == 0.01 && loser < 0.95 {
			t.Errorf("at %v times the evidence, the trust is %v and %v", scale, winner, loser)
		}
		last = loser
	}
}

func TestNoFeedbackMeansFullTrust(t *testing.T) {
	tomorrow, sixFields, unchosen := record(-1, 1, 50), &stats.Day{Start: now}, record(0, 0, 0)
	if got := trust(tomorrow, sixFields, unchosen); got != 1 {
		t.Errorf("got %v", got)
	}
}

func TestTrustForgetsSlowly(t *testing.T) {
	at := func(daysAgo int) float64 { return trust(record(daysAgo, 45, 55)) }
	if math.Abs(at(1)-at(0)) > 0.01 || at(7) > 0.4 || at(40) < 0.6 {
		t.Errorf("after 0, 1, 7 and 40 days the trust is %v, %v, %v and %v", at(0), at(1), at(7), at(40))
	}
	if got := trust(record(14, 40, 60), record(0, 55, 45)); got != 1 {
		t.Errorf("a milder but newer lead gives %v", got)
	}
}

func TestFloodOfChoicesCountsNoMoreThanItsDaysQueries(t *testing.T) {
	days := []*stats.Day{record(0, 0, 1e9)}
	for daysAgo := range 30 {
		days = append(days, record(1+daysAgo, 330, 170))
	}
	if got := trust(days...); got != 1 {
		t.Errorf("the flood took the trust to %v", got)
	}
}

func TestTheWorstEngineKeepsSomeTrust(t *testing.T) {
	if got := trust(record(0, 0, 1000)); math.Abs(got-0.2) > 0.001 {
		t.Errorf("got %v", got)
	}
}
