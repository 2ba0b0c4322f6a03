package vectors

import (
	"context"
	"testing"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// Search records n equal calls to an engine, whose hash [HashOf] gives. It may be
// called from any goroutine.
func Search(t testing.TB, provider metric.MeterProvider, name string, n int) {
	r, err := otelsearch.NewRecorder(name, otelsearch.WithMeterProvider(provider))
	if err != nil {
		t.Error(err)
		return
	}
	for range n {
		r.Record(context.Background(), engine.Outcome{Results: 3, AvgScore: 0.5}, 7*time.Millisecond)
	}
}

// HashOf returns the daily hash after that many of Search's calls.
func HashOf(calls int64) map[string]int64 {
	return map[string]int64{
		"queries": calls, "results_returned": 3 * calls, "errors": 0, "rate_limited": 0,
		"total_latency_ms": 7 * calls, "total_score": 500 * calls,
	}
}

// CountOptional adds to each optional counter's column the column's own number, so
// that no two can be mixed up. [WantOptional] checks the result.
func CountOptional(t testing.TB, provider metric.MeterProvider, name string) {
	t.Helper()
	r, err := record.For(provider, name)
	if err != nil {
		t.Fatal(err)
	}
	for c := range optionalColumns {
		for range c {
			r.Count(c)
		}
	}
}

// WantOptional checks that a row holds that many calls of CountOptional.
func WantOptional(t testing.TB, row schema.Row, times int64) {
	t.Helper()
	for c := range optionalColumns {
		if want := times * int64(c); row[c] != want {
			t.Errorf("column %d has %d, want %d", c, row[c], want)
		}
	}
}

func optionalColumns(yield func(schema.Column) bool) {
	for _, counter := range schema.Counters {
		for i := range counter.Width() {
			if counter.Optional() && !yield(counter.First+i) {
				return
			}
		}
	}
}
