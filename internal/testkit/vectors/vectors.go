// Package vectors has calls for tests to record, and what must be stored for them.
package vectors

import (
	_ "embed"
	"encoding/json"
	"testing"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/schema"
)

//go:embed tracker.json
var tracker []byte

// Replay records 300 generated calls, and returns the hash of each engine that
// SlopSearX's Python tracker wrote for them.
func Replay(t testing.TB, provider metric.MeterProvider) map[string]map[string]int64 {
	t.Helper()
	var file struct {
		Want  map[string]map[string]int64
		Calls []struct {
			Engine, Status string
			Results        int
			LatencyMicros  int64   `json:"latency_us"`
			AvgScore       float64 `json:"avg_score"`
		}
	}
	if err := json.Unmarshal(tracker, &file); err != nil {
		t.Fatal(err)
	}
	for _, c := range file.Calls {
		status, known := schema.ParseStatus(c.Status)
		r, err := otelsearch.NewRecorder(c.Engine, otelsearch.WithMeterProvider(provider))
		if err != nil || !known {
			t.Fatalf("call %+v: %v", c, err)
		}
		r.Record(t.Context(), engine.Outcome{Status: status, Results: c.Results, AvgScore: c.AvgScore},
			time.Duration(c.LatencyMicros)*time.Microsecond)
	}
	return file.Want
}
