package gate_test

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/metric/noop"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/stats"
)

// An order is a query that tells a provider what to do with it.
type order struct {
	engine.Charge               // the estimate
	cost          int64         // what an answer is billed; 0 for the estimate
	takes         time.Duration // how long the provider takes
	fails         error         // which is not billed
}

// A provider keeps its own books.
type provider struct {
	mu       sync.Mutex
	requests []time.Time
	credits  int64
}

func (p *provider) Search(ctx context.Context, o order) (cost int64, err error) {
	p.mu.Lock()
	p.requests = append(p.requests, slices.Repeat([]time.Time{time.Now()}, max(o.Requests, 1))...)
	if o.fails == nil {
		p.credits += cmp.Or(o.cost, o.Credits, 1)
	}
	p.mu.Unlock()
	if o.takes > 0 {
		err = traffic.Sleep(ctx, o.takes)
	}
	return o.cost, cmp.Or(err, o.fails)
}

func (p *provider) billed() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.credits
}

func (p *provider) arrivals() []time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// A buyer calls a provider through one gate.
type buyer func(context.Context, order) error

func (p *provider) behind(t testing.TB, g *gate.Gate, engineName string) buyer {
	t.Helper()
	wrapped, err := otelsearch.Wrap(engineName, p,
		func(_ order, cost int64) engine.Outcome { return engine.Outcome{Results: 1, Credits: cost} },
		otelsearch.WithCharge(func(_ context.Context, o order) engine.Charge { return o.Charge }),
		otelsearch.WithGate(g), otelsearch.WithMeterProvider(noop.NewMeterProvider()))
	if err != nil {
		t.Fatal(err)
	}
	return func(ctx context.Context, o order) error {
		_, err := wrapped.Search(ctx, o)
		return err
	}
}

// buyers starts n replicas with the given limits.
func (p *provider) buyers(t testing.TB, n int, limits gate.Limits, opts ...gate.Option) (all []buyer) {
	t.Helper()
	for range n {
		all = append(all, p.behind(t, newGate(t, append(opts, gate.WithLimits(name, limits))...), name))
	}
	return all
}

// virtualBuyers is buyers in a synctest bubble. More than one share a Valkey.
func (p *provider) virtualBuyers(t *testing.T, n int, limits gate.Limits) []buyer {
	t.Helper()
	if n == 1 {
		return p.buyers(t, n, limits)
	}
	client, _ := traffic.VirtualValkey(t)
	return p.buyers(t, n, limits, gate.WithClient(client))
}

func (b buyer) within(d time.Duration, o order) error {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	return b(ctx, o)
}

// ordering returns searches that place the orders which next gives.
func ordering(buyers []buyer, next func() order) (searches []traffic.Search) {
	var mu sync.Mutex
	for _, buy := range buyers {
		searches = append(searches, func(ctx context.Context) error {
			mu.Lock()
			o := next()
			mu.Unlock()
			return buy(ctx, o)
		})
	}
	return searches
}

func plainOrder() order { return order{} }

// exhaust has two callers on each replica call until they are refused.
func exhaust(buyers []buyer, next func() order) {
	var callers sync.WaitGroup
	for _, search := range slices.Repeat(ordering(buyers, next), 2) {
		callers.Go(func() {
			for range 100_000 {
				ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
				err := search(ctx)
				if cancel(); refused(err) {
					return
				}
			}
		})
	}
	callers.Wait()
}

// storedQuota returns an engine's first quota as operators see it, or the zero Quota.
func storedQuota(t testing.TB, engineName string, opts ...stats.Option) stats.Quota {
	t.Helper()
	reader, err := stats.NewReader(opts...)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	gates, err := reader.Gates(context.Background(), []string{engineName})
	if err != nil {
		t.Fatal(err)
	}
	return append(append(gates, stats.Gate{})[0].Quotas, stats.Quota{})[0]
}

// The three ways in which providers limit requests. Each returns how many it would reject.
var limiters = map[string]func(arrivals []time.Time, limit int, span time.Duration) (rejected int){
	"fixed window": func(arrivals []time.Time, limit int, span time.Duration) (rejected int) {
		counts := map[time.Time]int{}
		for _, at := range arrivals {
			if counts[at.Truncate(span)]++; counts[at.Truncate(span)] > limit {
				rejected++
			}
		}
		return rejected
	},
	"sliding window": func(arrivals []time.Time, limit int, span time.Duration) (rejected int) {
		for i := limit; i < len(arrivals); i++ {
			if arrivals[i].Sub(arrivals[i-limit]) <= span {
				rejected++
			}
		}
		return rejected
	},
	"token bucket": func(arrivals []time.Time, limit int, span time.Duration) (rejected int) {
		tokens, last := float64(limit), arrivals[0]
		for _, at := range arrivals {
			tokens, last = min(tokens+float64(limit)*float64(at.Sub(last))/float64(span), float64(limit)), at
			if tokens < 1 {
				rejected++
			} else {
				tokens--
			}
		}
		return rejected
	},
}

// keptTo fails the test if any kind of limiter would have rejected a request.
func (p *provider) keptTo(t testing.TB, limit int, span time.Duration) {
	t.Helper()
	for kind, rejects := range limiters {
		if n := rejects(p.arrivals(), limit, span); n > 0 {
			t.Errorf("a %s of %d in %v rejects %d of %d requests", kind, limit, span, n, len(p.arrivals()))
		}
	}
}
