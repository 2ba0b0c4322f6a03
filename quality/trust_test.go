package quality

import (
	"math"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

var trustNow = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

// feedbackDay returns a day of 1,000 queries with so many wins and losses.
func feedbackDay(name string, daysAgo int, won, lost float64) stats.Day {
	return stats.Day{
		Engine: name, Start: trustNow.Truncate(24*time.Hour).AddDate(0, 0, -daysAgo), Totals: stats.Totals{Queries: 1000},
		Detail: &stats.Detail{Counts: stats.Counts{Shown: int64((won + lost) * 1e6), Chosen: int64(won * 1e6)}},
	}
}

// rivalDays returns a day on which a won and lost so much, and b the reverse.
func rivalDays(daysAgo int, won, lost float64) []stats.Day {
	return []stats.Day{feedbackDay("a", daysAgo, won, lost), feedbackDay("b", daysAgo, lost, won)}
}

func TestTrustGrowsApartWithTheEvidence(t *testing.T) {
	last := 1.0
	for _, scale := range []float64{0.01, 0.1, 1, 10} {
		trust := learnedTrust(rivalDays(0, 9*scale, 11*scale), trustNow)
		if trust["b"] != 1 || trust["a"] >= last || scale == 0.01 && trust["a"] < 0.95 {
			t.Errorf("at %v times the evidence, the trust is %v", scale, trust)
		}
		last = trust["a"]
	}
}

func TestNoFeedbackMeansNoTrustToApply(t *testing.T) {
	days := append(rivalDays(-1, 1, 50), stats.Day{Engine: "six fields", Start: trustNow}, feedbackDay("unchosen", 0, 0, 0))
	if trust := learnedTrust(append(days, rivalDays(HistoryDays, 1, 50)...), trustNow); len(trust) != 0 {
		t.Errorf("got %v", trust)
	}
}

func TestTrustForgetsSlowly(t *testing.T) {
	at := func(daysAgo int) float64 { return learnedTrust(rivalDays(daysAgo, 45, 55), trustNow)["a"] }
	if math.Abs(at(1)-at(0)) > 0.01 || at(7) > 0.4 || at(40) < 0.6 {
		t.Errorf("after 0, 1, 7 and 40 days the trust is %v, %v, %v and %v", at(0), at(1), at(7), at(40))
	}
	if trust := learnedTrust(append(rivalDays(14, 40, 60), rivalDays(0, 55, 45)...), trustNow); trust["a"] != 1 {
		t.Errorf("a milder but newer lead gives %v", trust)
	}
}

func TestFloodOfChoicesCountsNoMoreThanItsDaysQueries(t *testing.T) {
	month := func(flood float64) float64 {
		days := rivalDays(0, 0, flood)
		for daysAgo := range 30 {
			days = append(days, rivalDays(1+daysAgo, 330, 170)...)
		}
		return learnedTrust(days, trustNow)["a"]
	}
	if month(1e9) != 1 {
		t.Errorf("the flood took the trust to %v", month(1e9))
	}
}

func TestTheWorstEngineKeepsSomeTrust(t *testing.T) {
	if trust := learnedTrust(rivalDays(0, 0, 1000), trustNow); math.Abs(trust["a"]-0.2) > 0.001 {
		t.Errorf("got %v", trust)
	}
}
