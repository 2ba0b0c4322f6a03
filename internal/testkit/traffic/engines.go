package traffic

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// ErrServer is a plain failure.
var ErrServer = &engine.HTTPError{StatusCode: 500}

// Sleep waits for d, or returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Hang never answers.
func Hang(ctx context.Context) error { return Sleep(ctx, math.MaxInt64) }

// After returns a Search that ends with err after d.
func After(d time.Duration, err error) Search {
	return func(ctx context.Context) error {
		if err := Sleep(ctx, d); err != nil {
			return err
		}
		return err
	}
}

// A Latency is log-normal. With a Sigma of 1, a hundredth of calls take over ten
// times the median.
type Latency struct {
	Median time.Duration
	Sigma  float64
}

// Mean returns the mean latency.
func (l Latency) Mean() time.Duration { return l.times(math.Exp(l.Sigma * l.Sigma / 2)) }

func (l Latency) draw(r *rand.Rand) time.Duration {
	return l.times(math.Exp(l.Sigma * r.NormFloat64()))
}
func (l Latency) times(f float64) time.Duration { return time.Duration(f * float64(l.Median)) }

// Healthy returns an engine that takes any load, and fails a share of its calls
// at random and at once.
func Healthy(latency Latency, failing float64, seed uint64) Search {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 2))
	return func(ctx context.Context) error {
		mu.Lock()
		takes, fails := latency.draw(random), random.Float64() < failing
		mu.Unlock()
		if fails {
			return After(time.Millisecond, ErrServer)(ctx)
		}
		return Sleep(ctx, takes)
	}
}

// Queue returns an engine whose workers take calls first in, first out, and
// finish even those whose callers have gone.
func Queue(workers int, service Latency, seed uint64) Search {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 3))
	start, free := time.Now(), make([]time.Duration, workers)
	return func(ctx context.Context) error {
		mu.Lock()
		now, worker := time.Since(start), slices.Index(free, slices.Min(free))
		free[worker] = max(free[worker], now) + service.draw(random)
		takes := free[worker] - now
		mu.Unlock()
		return Sleep(ctx, takes)
	}
}

// An Outage is an engine that is Up, except from From to To after Start.
type Outage struct {
	Up, Down Search
	Start    time.Time
	From, To time.Duration

	Wasted atomic.Int64 // calls that reached it while it was down
}

// Search calls the engine.
func (o *Outage) Search(ctx context.Context) error {
	if now := time.Since(o.Start); now < o.From || now >= o.To {
		return o.Up(ctx)
	}
	o.Wasted.Add(1)
	return o.Down(ctx)
}
