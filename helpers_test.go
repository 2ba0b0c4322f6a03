package otelsearch_test

import (
	"context"
	"maps"
	"sync"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
)

// A rig is a real SDK, with a reader that the test drives.
type rig struct {
	t        *testing.T
	reader   *sdkmetric.ManualReader
	provider *sdkmetric.MeterProvider

	mu      sync.Mutex
	reports []string // from otel.Handle
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, reader: sdkmetric.NewManualReader()}
	r.provider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
	otel.SetErrorHandler(r)
	return r
}

func (r *rig) Handle(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reports = append(r.reports, err.Error())
}

func (r *rig) option() otelsearch.Option { return otelsearch.WithMeterProvider(r.provider) }

// In these tests an engine's answer is its own outcome.
type search = func(context.Context, string) (engine.Outcome, error)

func itself(_ string, o engine.Outcome) engine.Outcome { return o }

func returning(o engine.Outcome, err error) search {
	return func(context.Context, string) (engine.Outcome, error) { return o, err }
}

func (r *rig) wrap(f search, opts ...otelsearch.Option) engine.Engine[string, engine.Outcome] {
	r.t.Helper()
	e, err := otelsearch.Wrap("e", engine.Func(f), itself, append(opts, r.option())...)
	if err != nil {
		r.t.Fatal(err)
	}
	return e
}

func (r *rig) metrics() (all []metricdata.Metrics) {
	var rm metricdata.ResourceMetrics
	if err := r.reader.Collect(r.t.Context(), &rm); err != nil {
		r.t.Fatal(err)
	}
	for _, sm := range rm.ScopeMetrics {
		all = append(all, sm.Metrics...)
	}
	return all
}

// counts returns the counters that are not zero, summed over engines, as in
// "calls ok" or "results". It leaves out time unless asked.
func (r *rig) counts(withTime bool) map[string]int64 {
	counts := map[string]int64{}
	for _, m := range r.metrics() {
		sum, _ := m.Data.(metricdata.Sum[int64])
		for _, p := range sum.DataPoints {
			if p.Value == 0 || !withTime && (m.Unit == "us" || m.Unit == "ms") {
				continue
			}
			name := m.Name[len("search.engine."):]
			if rest, _ := p.Attributes.Filter(attribute.NewDenyKeysFilter("search.engine.name")); rest.Len() > 0 {
				name += " " + rest.ToSlice()[0].Value.AsString()
			}
			counts[name] += p.Value
		}
	}
	return counts
}

type counts = map[string]int64

func (r *rig) want(want counts) {
	r.t.Helper()
	if got := r.counts(false); !maps.Equal(got, want) {
		r.t.Errorf("got %v, want %v", got, want)
	}
}

func (r *rig) data(name string) metricdata.Aggregation {
	for _, m := range r.metrics() {
		if m.Name == name {
			return m.Data
		}
	}
	return nil
}
