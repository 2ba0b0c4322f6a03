// Package gate spares the engines that a server calls, and keeps all of the
// server's replicas to the limits of their accounts.
//
// Give one [Gate] to every otelsearch.Wrap, with otelsearch.WithGate. It follows
// five rules:
//
//  1. Only failures cause refusals, apart from what [WithLimits] declares.
//  2. A replica believes its own calls. The others' trouble lets it decide sooner,
//     but never stops one that is getting answers.
//  3. Every suspension starts short, and a long one lets a share of the calls
//     through. A wait that a rate limit names is kept, for up to an hour at a time.
//  4. A caller's own choices, such as to cancel, are never the engine's fault.
//  5. Limits belong to an account, and health to an engine.
//
// A refused call gets an [*engine.RefusedError], which says why and until when.
// Replicas share what they know through Valkey, and only a call with declared
// limits ever waits for it.
package gate

// A call passes its account's breaker, its engine's breaker and limiter, and then the
// ledger (permit.go). The breaker and the limiter are state machines that are given the
// time and do no I/O. A lane holds those of one engine, and the link shares their state.

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/ledger"
)

// A Gate decides which calls go to which engines. One serves a whole process,
// and is safe for concurrent use.
type Gate struct {
	clock
	log    *slog.Logger
	link   link
	ledger *ledger.Ledger

	lanes    sync.Map                  // an engine's name to its *lane
	shortcut [256]atomic.Pointer[lane] // the first lane for each hash of a name, which is quicker to find

	declared map[string]*account // never changed after New
	tenants  tenants
	unused   *unusedLimits

	close func() error
}

// New returns a gate. It connects in the background, and never waits for Valkey.
func New(opts ...Option) (*Gate, error) {
	g, err := newGate(opts)
	if err != nil {
		return nil, fmt.Errorf("gate: %w", err)
	}
	return g, nil
}

func newGate(opts []Option) (*Gate, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	plans, err := c.plans()
	if err != nil {
		return nil, err
	}
	conn, err := c.valkey.Conn()
	if err != nil {
		return nil, err
	}
	g := &Gate{
		clock: newClock(), log: c.log, ledger: ledger.New(conn, c.layout, c.log, plans),
		tenants: tenants{seed: maphash.MakeSeed(), accounts: map[tenantKey]*account{}}, declared: map[string]*account{}, unused: newUnusedLimits(c),
	}
	for name := range plans {
		g.declared[name] = &account{circuit: circuit{account: name}, limits: g.ledger.Account(name)}
	}
	g.link.start(g, conn, c.layout)
	gauges, err := g.publishGauges(c.meters)
	g.close = sync.OnceValue(func() error {
		g.unused.close()
		var flushing sync.WaitGroup
		flushing.Go(g.link.close)
		g.ledger.Close()
		if flushing.Wait(); conn != nil {
			conn.Close()
		}
		if gauges == nil {
			return nil
		}
		return gauges.Unregister()
	})
	if err != nil {
		return nil, errors.Join(err, g.close())
	}
	return g, nil
}

// Admit returns a permit for one call to the named engine, or an error that
// wraps an [*engine.RefusedError]. otelsearch.Wrap calls it.
func (g *Gate) Admit(ctx context.Context, name string) (engine.Permit, error) {
	g.link.noteCall()
	return g.lane(name).admit(ctx)
}

// Resume ends all that the gate does to the named engine, on every replica: a
// suspension, those of its accounts, a named wait and a concurrency limit.
// Declared limits stay. It reports whether any of those was known to be in force,
// and waits for Valkey for at most a second. The command "enginestats resume" does
// the same from outside.
func (g *Gate) Resume(name string) bool {
	was, order := g.link.resume(name)
	l := g.lane(name)
	l.lock(nil)
	paused := g.now() < l.pausedUntil
	l.order, l.pausedUntil = order, 0
	l.unlock(nil)
	waited := g.ledger.Resume(name)
	return l.resume(never) || paused || waited || was.Refuses(order.At)
}

// Close tells the other replicas what they have not heard, waiting for Valkey for
// at most a second, and disconnects. Calls that come later are treated as if
// Valkey were away.
func (g *Gate) Close() error { return g.close() }

func (g *Gate) lane(name string) *lane {
	var hash byte // a collision costs only the lookup below, so a weak hash will do
	for i := range len(name) {
		hash = hash*31 + name[i]
	}
	slot := &g.shortcut[hash]
	if l := slot.Load(); l != nil && l.name == name {
		return l
	}
	l, known := g.lanes.Load(name)
	if !known {
		l, _ = g.lanes.LoadOrStore(name, newLane(g, name))
	}
	slot.CompareAndSwap(nil, l.(*lane))
	return l.(*lane)
}

func (g *Gate) allLanes() iter.Seq[*lane] {
	return func(yield func(*lane) bool) {
		g.lanes.Range(func(_, l any) bool { return yield(l.(*lane)) })
	}
}
