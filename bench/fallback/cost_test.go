package fallback

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fallback"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/kit"
)

// instant returns n engines that answer at once, with the given results.
func instant(n int, results ...string) (engines []searcher) {
	for range n {
		engines = append(engines, engine.Func(func(context.Context, int) ([]string, error) { return results, nil }))
	}
	return engines
}

// instrumented records for each engine what Wrap does, on a histogram and three
// counters, with attributes that are built once.
func instrumented(engines []searcher) (wrapped []searcher) {
	meter := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()), sdkmetric.WithCardinalityLimit(0)).Meter("peer")
	duration := must(meter.Float64Histogram("duration"))
	calls, results, score := must(meter.Int64Counter("calls")), must(meter.Int64Counter("results")), must(meter.Int64Counter("score"))
	for i, e := range engines {
		attrs := metric.WithAttributeSet(attribute.NewSet(attribute.Int("engine", i), attribute.String("status", "ok")))
		record, add := []metric.RecordOption{attrs}, []metric.AddOption{attrs}
		wrapped = append(wrapped, engine.Func(func(ctx context.Context, q int) ([]string, error) {
			start := time.Now()
			found, err := e.Search(ctx, q)
			duration.Record(ctx, time.Since(start).Seconds(), record...)
			calls.Add(ctx, 1, add...)
			results.Add(ctx, int64(len(found)), add...)
			score.Add(ctx, 0, add...)
			return found, err
		}))
	}
	return wrapped
}

// cheapest is the peer's healthy path in a single executor.
func (p peer) cheapest(engines []searcher) searcher {
	return execute(engines[0], engines[1], append(p.moveOn(engines[1]), p.guards()...)...)
}

var (
	plainPeer  = peer{timeout: 10 * time.Second, failures: 5, open: 5 * time.Second}
	hedgedPeer = peer{timeout: 10 * time.Second, failures: 5, open: 5 * time.Second, hedge: time.Second}
)

// inKit wraps the engines as a server does, on a real Valkey. With a reader, as for
// Prometheus or OTLP, each call is also recorded on the SDK's histogram.
func inKit(b *testing.B, engines []searcher, readers ...sdkmetric.Reader) (wrapped []searcher) {
	k := must(kit.Open(kit.Config{URL: "redis://" + valkeytest.Start(b).Addr, Readers: readers}))
	b.Cleanup(func() { _ = k.Close(context.Background()) })
	for i, e := range engines {
		wrapped = append(wrapped, must(kit.Wrap(k, fmt.Sprint(i), e, describe)))
	}
	return wrapped
}

// A contender sets up a search of so many engines.
type contender struct {
	name  string
	setup func(b *testing.B, n int) func(context.Context)
}

// compare times each search under a context that can be cancelled, as a server's can.
// Each contender is shut down before the next starts.
func compare(b *testing.B, contenders ...contender) {
	for _, n := range []int{3, 1000} {
		for _, c := range contenders {
			b.Run(fmt.Sprint(n, "/", c.name), func(b *testing.B) {
				search := c.setup(b, n)
				b.ReportAllocs()
				for b.Loop() {
					ctx, cancel := context.WithCancel(context.Background())
					search(ctx)
					cancel()
				}
			})
		}
	}
}

// The ways to prepare an engine.
var (
	bare     = func(_ *testing.B, e []searcher) []searcher { return e }
	withOTel = func(_ *testing.B, e []searcher) []searcher { return instrumented(e) }
	withKit  = func(b *testing.B, e []searcher) []searcher { return inKit(b, e) }
	withBoth = func(b *testing.B, e []searcher) []searcher { return inKit(b, e, sdkmetric.NewManualReader()) }
)

// of returns a contender that prepares engines which find the results, and joins them.
func of(name string, prepare func(*testing.B, []searcher) []searcher, join func([]searcher) func(context.Context), results ...string) contender {
	return contender{name, func(b *testing.B, n int) func(context.Context) { return join(prepare(b, instant(n, results...))) }}
}

func BenchmarkAlone(b *testing.B) {
	inTurn := func(engines []searcher) func(context.Context) {
		next := 0
		return func(ctx context.Context) {
			next = (next + 1) % len(engines)
			must(engines[next].Search(ctx, 0))
		}
	}
	breakers := func(engines []searcher) func(context.Context) {
		for i, e := range engines {
			engines[i] = execute(e, nil, plainPeer.guards()[0])
		}
		return inTurn(engines)
	}
	compare(b, of("kit", withKit, inTurn, "page"), of("kit+reader", withBoth, inTurn, "page"), of("failsafe+otel", withOTel, breakers, "page"))
}

func BenchmarkChain(b *testing.B) {
	by := func(chain func([]searcher) searcher) func([]searcher) func(context.Context) {
		return func(engines []searcher) func(context.Context) {
			c := chain(engines)
			return func(ctx context.Context) { must(c.Search(ctx, 0)) }
		}
	}
	chain := by(func(engines []searcher) searcher { return must(fallback.New(engines)) })
	hedged, plain := by(hedgedPeer.cheapest), by(plainPeer.cheapest)
	compare(b,
		of("fallback", bare, chain, "page"), of("failsafe-hedged", bare, hedged, "page"), of("failsafe-plain", bare, plain, "page"),
		of("kit", withKit, chain, "page"), of("kit+reader", withBoth, chain, "page"),
		of("failsafe-hedged+otel", withOTel, hedged, "page"), of("failsafe-plain+otel", withOTel, plain, "page"))
}

// The engines find nothing, so that neither side has anything to merge.
func BenchmarkFanout(b *testing.B) {
	group := func(engines []searcher) func(context.Context) {
		named := map[string]searcher{}
		for i, e := range engines {
			named[fmt.Sprint(i)] = e
		}
		g := must(fanout.Of(named, func(urls []string) []string { return urls }, func(url string) engine.Result { return engine.Result{URL: url} }))
		return func(ctx context.Context) { must(g.Search(ctx, 0)) }
	}
	goroutines := func(engines []searcher) func(context.Context) {
		for i, e := range engines {
			engines[i] = execute(e, nil, plainPeer.guards()...)
		}
		return func(ctx context.Context) {
			var calls sync.WaitGroup
			lists := make([][]string, len(engines))
			for i, e := range engines {
				calls.Go(func() { lists[i] = must(e.Search(ctx, 0)) })
			}
			calls.Wait()
		}
	}
	compare(b, of("kit", withKit, group), of("kit+reader", withBoth, group), of("failsafe+otel", withOTel, goroutines))
}
