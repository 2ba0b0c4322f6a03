// Package cost measures what recording a call costs the caller, beside other
// ways to record the same facts: a histogram and three counters.
package cost

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

type answer struct {
	hits  int
	score float64
}

type searcher = engine.Engine[string, *answer]

var (
	canned  = &answer{hits: 10, score: 1.5}
	backend = engine.Func(func(context.Context, string) (*answer, error) { return canned, nil })
)

func describe(_ string, a *answer) engine.Outcome {
	return engine.Outcome{Results: a.hits, AvgScore: a.score}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func provider(b *testing.B, reader sdkmetric.Reader) *sdkmetric.MeterProvider {
	p := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithCardinalityLimit(0))
	b.Cleanup(func() { _ = p.Shutdown(b.Context()) })
	return p
}

func wrapIn(p metric.MeterProvider) func(name string) searcher {
	return func(name string) searcher {
		return must(otelsearch.Wrap(name, backend, describe, otelsearch.WithMeterProvider(p)))
	}
}

// timed is the decorator that the peers need.
func timed(record func(ctx context.Context, a *answer, seconds float64)) searcher {
	return engine.Func(func(ctx context.Context, q string) (*answer, error) {
		start := time.Now()
		a, err := backend.Search(ctx, q)
		record(ctx, a, time.Since(start).Seconds())
		return a, err
	})
}

type instruments struct {
	duration              metric.Float64Histogram
	calls, results, score metric.Int64Counter
}

func newInstruments(p metric.MeterProvider) instruments {
	m := p.Meter("peer")
	return instruments{
		must(m.Float64Histogram("duration", metric.WithExplicitBucketBoundaries(schema.Bounds[:]...))),
		must(m.Int64Counter("calls")), must(m.Int64Counter("results")), must(m.Int64Counter("score")),
	}
}

var contenders = []struct {
	name  string
	setup func(*testing.B) func(name string) searcher
}{
	{"clock", func(*testing.B) func(string) searcher {
		return func(string) searcher { return timed(func(context.Context, *answer, float64) {}) }
	}},
	{"otelsearch-valkey", func(b *testing.B) func(string) searcher {
		return wrapIn(provider(b, valkeyReader(valkeytest.Start(b).Addr)))
	}},
	{"otelsearch-sdk", func(b *testing.B) func(string) searcher { // as with OTLP or Prometheus
		return wrapIn(provider(b, sdkmetric.NewManualReader()))
	}},
	{"otel-usual", func(b *testing.B) func(string) searcher {
		in := newInstruments(provider(b, sdkmetric.NewManualReader()))
		return func(name string) searcher {
			return timed(func(ctx context.Context, a *answer, seconds float64) {
				attrs := metric.WithAttributes(attribute.String("engine", name), attribute.String("status", "ok"))
				in.duration.Record(ctx, seconds, attrs)
				in.calls.Add(ctx, 1, attrs)
				in.results.Add(ctx, int64(a.hits), attrs)
				in.score.Add(ctx, int64(a.score*1000), attrs)
			})
		}
	}},
	{"otel-cached", func(b *testing.B) func(string) searcher {
		in := newInstruments(provider(b, sdkmetric.NewManualReader()))
		return func(name string) searcher {
			attrs := metric.WithAttributeSet(attribute.NewSet(attribute.String("engine", name), attribute.String("status", "ok")))
			record, add := []metric.RecordOption{attrs}, []metric.AddOption{attrs}
			return timed(func(ctx context.Context, a *answer, seconds float64) {
				in.duration.Record(ctx, seconds, record...)
				in.calls.Add(ctx, 1, add...)
				in.results.Add(ctx, int64(a.hits), add...)
				in.score.Add(ctx, int64(a.score*1000), add...)
			})
		}
	}},
	{"prometheus", func(*testing.B) func(string) searcher {
		labels := []string{"engine", "status"}
		durations := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "duration", Buckets: schema.Bounds[:]}, labels)
		counters := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "total"}, labels)
		return func(name string) searcher {
			duration := durations.WithLabelValues(name, "ok")
			calls, results, score := counters.WithLabelValues(name, "calls"), counters.WithLabelValues(name, "results"), counters.WithLabelValues(name, "score")
			return timed(func(_ context.Context, a *answer, seconds float64) {
				duration.Observe(seconds)
				calls.Inc()
				results.Add(float64(a.hits))
				score.Add(a.score * 1000)
			})
		}
	}},
}

// Each contender is shut down before the next starts, so that none pays for
// another's work in the background.
func BenchmarkCall(b *testing.B) {
	for _, n := range []int{1, 50, 2500} {
		for _, c := range contenders {
			b.Run(fmt.Sprintf("engines=%d/with=%s", n, c.name), func(b *testing.B) {
				engines, wrap := make([]searcher, n), c.setup(b)
				for i := range engines {
					engines[i] = wrap(fmt.Sprint("engine", i))
				}
				callInTurn(b, engines)
			})
		}
	}
}

func callInTurn(b *testing.B, engines []searcher) {
	ctx, n := context.Background(), len(engines)
	b.Run("mode=serial", func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			_, _ = engines[i%n].Search(ctx, "q")
		}
	})
	b.Run("mode=parallel", func(b *testing.B) {
		b.ReportAllocs()
		var workers atomic.Int64
		b.RunParallel(func(pb *testing.PB) {
			for i := int(workers.Add(1)) * n / 2; pb.Next(); i++ {
				_, _ = engines[i%n].Search(ctx, "q")
			}
		})
	})
}

// A sampled span, beside what the SDK alone takes for one with the same attributes.
func BenchmarkTracedCall(b *testing.B) {
	meters, tracers, ctx := provider(b, sdkmetric.NewManualReader()), sdktrace.NewTracerProvider(), context.Background()
	b.Run("otelsearch", func(b *testing.B) {
		e := must(otelsearch.Wrap("e", backend, describe, otelsearch.WithMeterProvider(meters), otelsearch.WithTracerProvider(tracers)))
		b.ReportAllocs()
		for b.Loop() {
			_, _ = e.Search(ctx, "q")
		}
	})
	b.Run("span-alone", func(b *testing.B) {
		tracer := tracers.Tracer("peer")
		b.ReportAllocs()
		for b.Loop() {
			_, span := tracer.Start(ctx, "search e")
			span.SetAttributes(attribute.String("engine", "e"), attribute.String("status", "ok"), attribute.Int("results", 10))
			span.End()
		}
	})
}

func BenchmarkRecord(b *testing.B) {
	r := must(otelsearch.NewRecorder("e", otelsearch.WithMeterProvider(provider(b, valkeyReader(valkeytest.Start(b).Addr)))))
	b.ReportAllocs()
	for b.Loop() {
		r.Record(context.Background(), engine.Outcome{Results: 10, AvgScore: 1.5}, 20*time.Millisecond)
	}
}

func BenchmarkWrapAgain(b *testing.B) {
	option := otelsearch.WithMeterProvider(provider(b, sdkmetric.NewManualReader()))
	b.ReportAllocs()
	for b.Loop() {
		must(otelsearch.Wrap("e", backend, describe, option))
	}
}
