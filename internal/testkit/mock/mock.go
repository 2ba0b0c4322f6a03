// Package mock has mock engines of the ready-made types, and wraps them on the real
// SDK, for the tests of packages fanout and fallback.
package mock

import (
	"context"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
)

// An Engine has the ready-made types.
type Engine = engine.Engine[engine.Query, engine.Response]

// Forever is longer than any timeout.
const Forever = time.Hour

// Must panics on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Bubble runs a test in virtual time, and then lets the calls that run on end.
func Bubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(2 * time.Minute)
		test(t)
	})
}

// Answering returns an engine that returns the same at once to every query.
func Answering(response engine.Response, err error) Engine {
	return engine.Func(func(context.Context, engine.Query) (engine.Response, error) { return response, err })
}

// Returning returns an engine that finds the URLs at once.
func Returning(urls ...string) Engine {
	var r engine.Response
	for _, url := range urls {
		r.Results = append(r.Results, engine.Result{URL: url})
	}
	return Answering(r, nil)
}

// Failing returns an engine that fails at once.
func Failing(err error) Engine { return Answering(engine.Response{}, err) }

// Behind returns an engine that finds one page if search succeeds.
func Behind(search traffic.Search) Engine {
	return engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
		if err := search(ctx); err != nil {
			return engine.Response{}, err
		}
		return Returning("page").Search(ctx, q)
	})
}

// After returns an engine that finds one page after d, unless its context ends.
func After(d time.Duration) Engine { return Behind(traffic.After(d, nil)) }

// Taking is After for a latency that is drawn for each call, from a seed.
func Taking(seed uint64, latency func(*rand.Rand) time.Duration) Engine {
	var mu sync.Mutex
	r := rand.New(rand.NewPCG(seed, 1))
	return Behind(func(ctx context.Context) error {
		mu.Lock()
		d := latency(r)
		mu.Unlock()
		return traffic.Sleep(ctx, d)
	})
}

// LogNormal returns a latency for Taking.
func LogNormal(median time.Duration, sigma float64) func(*rand.Rand) time.Duration {
	return func(r *rand.Rand) time.Duration {
		return time.Duration(float64(median) * math.Exp(sigma*r.NormFloat64()))
	}
}

// Changing returns an engine that is before for d from now, and after from then on.
func Changing(before Engine, d time.Duration, after Engine) Engine {
	at := time.Now().Add(d)
	return engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
		if time.Now().Before(at) {
			return before.Search(ctx, q)
		}
		return after.Search(ctx, q)
	})
}

// Adapter hides e behind a user's decorator.
func Adapter(e Engine) Engine { return engine.Func(e.Search) }

// Quantile returns the time that a share of the calls took at most.
func Quantile(calls traffic.Calls, share float64) time.Duration {
	var took []time.Duration
	for _, c := range calls {
		took = append(took, c.Took)
	}
	slices.Sort(took)
	return took[int(share*float64(len(took)-1))]
}

// A Rig wraps engines on a meter provider of its own.
type Rig struct {
	reader  *sdkmetric.ManualReader
	Options []otelsearch.Option
}

// NewRig returns a rig without a gate.
func NewRig() *Rig {
	reader := sdkmetric.NewManualReader()
	return &Rig{reader, []otelsearch.Option{otelsearch.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))}}
}

// NewGatedRig returns a rig whose engines share a gate that has no Valkey.
func NewGatedRig(t testing.TB, opts ...gate.Option) *Rig {
	g := Must(gate.New(append(opts, gate.WithURL(""), gate.WithLogger(slog.New(slog.DiscardHandler)))...))
	t.Cleanup(func() { _ = g.Close() })
	r := NewRig()
	r.Options = append(r.Options, otelsearch.WithGate(g))
	return r
}

// Wrap is otelsearch.Wrap with the rig's options.
func (r *Rig) Wrap(name string, e Engine) Engine {
	return Must(otelsearch.Wrap(name, e, engine.Describe, r.Options...))
}

// Counters returns each value that is not zero by engine and attribute, such as
// "a.ok". Those of chains and backups are marked, as in "a.chained.late".
func (r *Rig) Counters() map[string]int64 {
	var data metricdata.ResourceMetrics
	if err := r.reader.Collect(context.Background(), &data); err != nil {
		panic(err)
	}
	marks := map[string]string{"search.engine.chained": "chained.", "search.engine.backup": "backup."}
	values := map[string]int64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			sum, _ := m.Data.(metricdata.Sum[int64])
			for _, p := range sum.DataPoints {
				name, _ := p.Attributes.Value(schema.EngineKey)
				for _, attr := range p.Attributes.ToSlice() {
					if attr.Key != schema.EngineKey && attr.Key != "error.type" && p.Value != 0 {
						values[name.AsString()+"."+marks[m.Name]+attr.Value.AsString()] = p.Value
					}
				}
			}
		}
	}
	return values
}
