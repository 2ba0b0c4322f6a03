package fanout_test

import (
	"context"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fanout"
)

type (
	textEngine = engine.Engine[engine.Query, engine.Response]
	engines    = map[string]textEngine
)

func answering(response engine.Response, err error) textEngine {
	return engine.Func(func(context.Context, engine.Query) (engine.Response, error) { return response, err })
}

func returning(urls ...string) textEngine {
	var r engine.Response
	for _, url := range urls {
		r.Results = append(r.Results, engine.Result{URL: url})
	}
	return answering(r, nil)
}

func failing(err error) textEngine { return answering(engine.Response{}, err) }

// taking returns an engine that takes as long as latency says, unless its context ends.
func taking(latency func() time.Duration) textEngine {
	return engine.Func(func(ctx context.Context, _ engine.Query) (engine.Response, error) {
		select {
		case <-time.After(latency()):
			return engine.Response{Results: []engine.Result{{URL: "page"}}}, nil
		case <-ctx.Done():
			return engine.Response{}, ctx.Err()
		}
	})
}

func after(d time.Duration) textEngine { return taking(func() time.Duration { return d }) }

const forever = time.Hour

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A fixture is a group of wrapped engines, with the real SDK behind them.
type fixture struct {
	*fanout.Group
	t      testing.TB
	reader *sdkmetric.ManualReader
}

func newFixture(t testing.TB, bare engines, opts ...fanout.Option) fixture {
	return newFixtureWith(t, bare, nil, opts...)
}

func newFixtureWith(t testing.TB, bare engines, wrapping []otelsearch.Option, opts ...fanout.Option) fixture {
	reader, wrapped := sdkmetric.NewManualReader(), engines{}
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	for name, e := range bare {
		wrapped[name] = must(otelsearch.Wrap(name, e, engine.Describe, append(wrapping, otelsearch.WithMeterProvider(meters))...))
	}
	return fixture{must(fanout.New(wrapped, opts...)), t, reader}
}

func (f fixture) search() fanout.Answer {
	f.t.Helper()
	answer, err := f.Search(f.t.Context(), engine.Query{})
	if err != nil {
		f.t.Fatal(err)
	}
	return answer
}

func (f fixture) timedSearch() (fanout.Answer, time.Duration) {
	start := time.Now()
	return f.search(), time.Since(start)
}

// counters returns each value by engine and attribute, such as "a.chosen" or "a.late".
func (f fixture) counters() map[string]int64 {
	var data metricdata.ResourceMetrics
	if err := f.reader.Collect(context.Background(), &data); err != nil {
		f.t.Fatal(err)
	}
	values := map[string]int64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			sum, _ := m.Data.(metricdata.Sum[int64])
			for _, p := range sum.DataPoints {
				name, _ := p.Attributes.Value("search.engine.name")
				for _, attr := range p.Attributes.ToSlice() {
					if attr.Key != "search.engine.name" && attr.Key != "error.type" && p.Value != 0 {
						values[name.AsString()+"."+attr.Value.AsString()] = p.Value
					}
				}
			}
		}
	}
	return values
}

func urls(a fanout.Answer) (all []string) {
	for _, hit := range a.Hits {
		all = append(all, hit.URL)
	}
	return all
}
