// Package gate spares the engines that a server calls, and keeps all of the
// server's replicas to those engines' limits.
//
// Give one [Gate] to every otelsearch.Wrap, with otelsearch.WithGate. With no
// options it suspends an engine that keeps failing or asks for a pause, and
// limits the calls in flight to one that is saturated. With [WithLimits] it also
// keeps to a rate and to quotas. A call that it refuses gets an
// [*engine.RefusedError], which says why and until when.
//
// Replicas share what they know through Valkey. Only a call to an engine with
// declared limits ever waits for it. docs/gate.md has the rules in full.
package gate

import (
	"context"
	"fmt"
	"hash/maphash"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// A Gate decides which calls go to which engines. One serves a whole process,
// and is safe for concurrent use.
type Gate struct {
	epoch time.Time // what the gate's monotonic times count from
	log   *slog.Logger
	fleet *fleet

	lanes    sync.Map                  // an engine's name to its *lane
	shortcut [256]atomic.Pointer[lane] // the first lane for each hash of a name, which is quicker to find
	seed     maphash.Seed
	unused   *unusedLimits

	close func() error
}

// New returns a gate. It connects in the background, and never waits for Valkey.
func New(opts ...Option) (*Gate, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, fmt.Errorf("gate: %w", err)
	}
	conn, err := c.valkey.Conn()
	if err != nil {
		return nil, fmt.Errorf("gate: %w", err)
	}
	g := &Gate{epoch: time.Now(), log: c.log, seed: maphash.MakeSeed(), unused: newUnusedLimits(c)}
	g.fleet = newFleet(g, conn, c.layout)
	for name, limits := range c.limits {
		l := g.lane(name)
		l.rate, l.quota = newRate(l, limits[0]), newQuota(l, limits[0], c.layout)
	}
	gauges, err := g.publishGauges(c.meters)
	if err != nil {
		return nil, fmt.Errorf("gate: %w", err)
	}
	stop := g.fleet.start()
	g.close = sync.OnceValue(func() error {
		g.unused.close()
		stop()
		return gauges.Unregister()
	})
	return g, nil
}

// Admit returns a permit for one call to the named engine, or an error that
// wraps an [*engine.RefusedError]. otelsearch.Wrap calls it.
func (g *Gate) Admit(ctx context.Context, name string) (engine.Permit, error) {
	p, err := g.lane(name).admit(ctx)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Resume ends the named engine's suspension on every replica, as after its key
// has been mended, and reports whether there was one. It does not wait for
// Valkey. The command "enginestats resume" does the same from outside.
func (g *Gate) Resume(name string) bool {
	l, known := g.lanes.Load(name)
	return known && l.(*lane).resume()
}

// Close tells the other replicas what they have not heard, waiting for Valkey for
// at most a second, and disconnects. Calls that come later are treated as if
// Valkey were away.
func (g *Gate) Close() error { return g.close() }

func (g *Gate) lane(name string) *lane {
	slot := &g.shortcut[maphash.String(g.seed, name)%uint64(len(g.shortcut))]
	if l := slot.Load(); l != nil && l.name == name {
		return l
	}
	l, known := g.lanes.Load(name)
	if !known {
		l, _ = g.lanes.LoadOrStore(name, &lane{gate: g, name: name})
	}
	slot.CompareAndSwap(nil, l.(*lane))
	return l.(*lane)
}

func (g *Gate) allLanes() iter.Seq[*lane] {
	return func(yield func(*lane) bool) {
		g.lanes.Range(func(_, l any) bool { return yield(l.(*lane)) })
	}
}

// An instant is a reading of the monotonic clock, as the time since the gate was
// made. It costs half of what a time.Time does to read.
type instant = time.Duration

func (g *Gate) now() instant { return time.Since(g.epoch) }

// never is the deadline of a call that has none.
const never = instant(1 << 62)

func (g *Gate) deadline(ctx context.Context) instant {
	if deadline, ok := ctx.Deadline(); ok {
		return max(min(deadline.Sub(g.epoch), never), 0)
	}
	return never
}

// sleep waits for d, or until wake is closed. If ctx ends first, it returns a
// refusal for that cause.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}, cause engine.Cause) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
		return gaveUp(ctx, cause)
	}
	return nil
}

// gaveUp returns the refusal of a call whose context ended while it waited.
func gaveUp(ctx context.Context, cause engine.Cause) error {
	return fmt.Errorf("%w: %w", &engine.RefusedError{Cause: cause}, ctx.Err())
}
