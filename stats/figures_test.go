package stats

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/schema"
)

func figures(d Day) []float64 {
	return []float64{
		d.AvgLatencyMS(), d.AvgScore(), d.ErrorRate(), d.RateLimitRate(),
		d.Detail.Share(engine.StatusBlocked), d.Detail.EmptyShare(), d.Detail.PartialShare(), d.Detail.OffTopicShare(),
	}
}

func TestDetailSharesUseTheirOwnCalls(t *testing.T) {
	shared := Day{
		Totals: Totals{Queries: 100, Errors: 5, RateLimited: 2, TotalLatencyMS: 1250, TotalScore: -50_000},
		Detail: &Detail{Counts: Counts{Empty: 1, Partial: 3, OffTopic: 4}},
	}
	shared.Detail.ByStatus[engine.StatusOK], shared.Detail.ByStatus[engine.StatusBlocked] = 8, 2
	if got, want := figures(shared), []float64{12.5, -0.5, 0.05, 0.02, 0.2, 0.1, 0.3, 0.4}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNoQueriesGiveZeros(t *testing.T) {
	if got := figures(Day{Totals: Totals{Errors: 1}, Detail: new(Detail)}); !slices.Equal(got, make([]float64, len(got))) {
		t.Errorf("got %v", got)
	}
}

func TestPercentileInterpolates(t *testing.T) {
	d := &Detail{Latency: []Bucket{{10, 20, 50}, {100, 200, 40}, {300, 0, 10}}}
	for p, want := range map[float64]time.Duration{0: 10, 25: 15, 50: 20, 70: 150, 90: 200, 95: 300, 100: 300} {
		if got, ok := d.Percentile(p); got != want || !ok {
			t.Errorf("p%v = %v, %v; want %v", p, got, ok, want)
		}
	}
	for d, p := range map[*Detail]float64{nil: 50, new(Detail): 50, d: math.NaN()} {
		if got, ok := d.Percentile(p); ok {
			t.Errorf("p%v of %v = %v", p, d, got)
		}
	}
}

func TestPercentileOfASumIsInTheTrueBucket(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		var all []int // each call's bucket
		days := make([]Day, 1+rng.IntN(4))
		for i := range days {
			var row schema.Row
			for range 1 + rng.IntN(50) {
				all = append(all, rng.IntN(len(schema.Bounds)))
				row[schema.FirstBucket(engine.Status(rng.IntN(7)))+schema.Column(all[len(all)-1])]++
			}
			days[i].Detail = &Detail{Latency: bucketsOf(&row)}
		}
		slices.Sort(all)
		_, sum := Sum(days)
		p := 1 + rng.IntN(100)
		got, _ := sum.Percentile(float64(p))
		if bucket, _ := slices.BinarySearch(schema.Bounds[:], got.Seconds()); bucket != all[(len(all)*p+99)/100-1] {
			t.Fatalf("p%d of buckets %v is %v, in bucket %d", p, all, got, bucket)
		}
	}
}

// A dashboard or a watcher adds up millions of hours.
func TestAddingCountsAllocatesNothing(t *testing.T) {
	var sum, hour Counts
	if n := testing.AllocsPerRun(10, func() { sum.Add(&hour) }); n > 0 {
		t.Errorf("made %v allocations", n)
	}
}

func TestSumKeepsUnknownUnknownAndNeverWraps(t *testing.T) {
	huge := Day{Totals: Totals{Queries: math.MaxInt64, Errors: 2, TotalScore: math.MinInt64}}
	totals, detail := Sum([]Day{huge, huge})
	if want := (Totals{Queries: math.MaxInt64, Errors: 4, TotalScore: math.MinInt64}); totals != want || detail != nil {
		t.Errorf("got %+v and %v, want %+v and nil", totals, detail, want)
	}
	some := Day{Detail: &Detail{Counts: Counts{[7]int64{1, 2, 3, 4, 5, 6, 7}, 8, 9, 10, 11, 12, -13, [10]int64{9: 14}, [6]int64{5: 15}, 16, 17, 18, 19,
		20, TenantLosses{21, 22, 23, 24, 25, 26}, BackupCalls{27, 28, 29, 30}, ChainResults{31, 32, 33, 34, 35}, 36}}}
	if _, detail := Sum([]Day{huge, some}); detail.Counts != some.Detail.Counts {
		t.Errorf("got %+v, want %+v", detail, some.Detail)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("3", "-7", "0:2 3:1 7:20 14:7 40:2 199:1", "0:1")
	f.Add("", "1e3", "0:9007199254740992 1:9007199254740992 55:9007199254740992", "-1:5")
	f.Fuzz(func(t *testing.T, queries, score, day, hour string) {
		totals, errTotals := decodeTotals([]string{queries, "", queries, "", "", score})
		detail, _, errDetail := decodeDetail([]string{"1", day, "", hour}, new(plan))
		if errTotals != nil || errDetail != nil {
			return
		}
		if totals.Queries < 0 || detail.Calls() < 0 {
			t.Fatalf("negative calls in %+v and %+v", totals, detail)
		}
		for _, v := range figures(Day{Totals: totals, Detail: detail}) {
			if math.IsNaN(v) || math.IsInf(v, 0) {
				t.Fatalf("%v from %+v and %+v", v, totals, detail)
			}
		}
		p50, _ := detail.Percentile(50)
		if p99, _ := detail.Percentile(99); p50 < 0 || p99 < p50 || p99 > 30*time.Second {
			t.Fatalf("p50 = %v and p99 = %v from %+v", p50, p99, detail)
		}
	})
}
