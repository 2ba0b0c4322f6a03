package stats_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/otelsearch/otelsearch/stats"
)

// These literals are what version 1 stores. They must open in every later
// release, so they are never edited.
func TestVersion1StaysReadable(t *testing.T) {
	const counts = "0:9 1:1 2:2 3:3 4:4 5:5 6:6 7:70 8:1 9:2 10:3 11:45500 12:40 13:9000 14:500"
	db := miniredis.RunT(t)
	db.HSet("engine_stats:a:b:2026-06-10", "queries", "30", "results_returned", "70", "errors", "7",
		"rate_limited", "1", "total_latency_ms", "40", "total_score", "8500")
	db.HSet("engine_stats_detail:{engine_stats:a:b:2026-06-10}", "v", "1", "epoch", "2",
		"day", counts+" 36:9 60:20 199:1", "h13", counts)

	r, err := stats.NewReader(stats.WithURL(db.Addr()))
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	day := time.Date(2026, 6, 10, 0, 0, 0, 0, time.UTC)
	got, err := r.Read(t.Context(), stats.Query{Last: day, HourDays: 1})

	want := stats.Counts{ByStatus: [...]int64{9, 1, 2, 3, 4, 5, 6}, Results: 70, Empty: 1, Partial: 2, OffTopic: 3, LatencyMicros: 45500, Score: 8500}
	if err != nil || len(got.Problems) > 0 || !reflect.DeepEqual(got.Days, []stats.Day{{
		Engine: "a:b", Start: day,
		Totals: stats.Totals{Queries: 30, ResultsReturned: 70, Errors: 7, RateLimited: 1, TotalLatencyMS: 40, TotalScore: 8500},
		Detail: &stats.Detail{
			Counts:  want,
			Latency: []stats.Bucket{{Above: time.Millisecond, UpTo: 2500 * time.Microsecond, Calls: 29}, {Above: 30 * time.Second, Calls: 1}},
			Hours:   []stats.Hour{{Start: day.Add(13 * time.Hour), Counts: want}},
		},
	}}) {
		t.Errorf("got %+v, %v", got, err)
	}
}
