package gate

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/gatestore"
)

// A circuit is the breaker of an engine or of an account, with its lock.
type circuit struct {
	account string // its name or, for a tenant, a hash of that; empty for an engine
	tenant  bool

	resting atomic.Bool // the breaker is not closed; a healthy call is admitted without the lock
	mu      sync.Mutex
	breaker
}

func (c *circuit) snapshot() breaker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.breaker
}

// A lane is all that the gate knows of one engine.
type lane struct {
	gate *Gate
	name string

	engine    circuit
	limiter   limiter     // guarded by engine.mu
	diagnosis diagnosis   // guarded by engine.mu
	limited   atomic.Bool // the limiter may be on

	// Until the engine's first answer its latency is unknown, so its calls in flight are counted.
	proven atomic.Bool
	early  atomic.Int64

	own        *account // the one with the engine's name
	declared   sync.Map // the set of other declared accounts that it has used
	ownUsed    atomic.Bool
	hasTenants atomic.Bool

	order  atomic.Pointer[gatestore.Order] // an operator's latest
	halted atomic.Int64                    // the instant at which an operator's suspension ends, or 0

	// The instants at which a call was last refused for an operator, and by the
	// limiter or an account.
	lastHalted, lastLimited atomic.Int64

	shared shared // belongs to the link's goroutine
}

func newLane(g *Gate, name string) *lane {
	l := &lane{gate: g, name: name, own: g.declared[name]}
	if l.own == nil {
		l.own = &account{circuit: circuit{account: name}}
	}
	l.order.Store(new(gatestore.Order))
	return l
}

// update runs change under c's lock, and then acts on any change of the breaker's state.
func (l *lane) update(c *circuit, now instant, change func()) {
	c.mu.Lock()
	was, tried := c.state, c.tried
	change()
	if c.state == was && c.tried == tried {
		c.mu.Unlock()
		return
	}
	if c == &l.engine {
		l.diagnose(was, now)
	}
	c.resting.Store(c.state != closed)
	is, cause, rest := c.state, c.cause, c.due(now)-now
	c.mu.Unlock()

	if !c.tenant {
		l.gate.link.hurry()
	}
	switch {
	case was == closed:
		l.announce(c, slog.LevelWarn, "suspended", "why", why(cause), "for", rest)
	case is == closed:
		l.announce(c, slog.LevelInfo, "resumed")
	}
}

// answered gives c an answer. A closed breaker stays closed, so it needs less than update.
func (l *lane) answered(c *circuit, now instant, latency time.Duration) {
	c.mu.Lock()
	if c.state == closed {
		c.answered(now, latency)
		c.mu.Unlock()
		return
	}
	c.mu.Unlock()
	l.update(c, now, func() { c.answered(now, latency) })
}

// diagnose starts the limiter when an answer ends a suspension that a queue caused.
// engine.mu is held.
func (l *lane) diagnose(was state, now instant) {
	switch b, d := &l.engine.breaker, &l.diagnosis; {
	case b.cause.Status != engine.StatusTimeout:
		d.own, d.majority = false, false
	case was == closed:
		d.opened(now, &b.usual)
		l.limiter = limiter{}
	case b.state == closed && b.usual.answered == now:
		if d.ended = now; d.majority {
			l.limiter = newLimiter(now, d.patience, b.usual.gap)
			l.limited.Store(true)
		}
	}
}

func (l *lane) announce(c *circuit, level slog.Level, what string, attrs ...any) {
	subject, names := "engine", []any{"engine", l.name}
	if account := l.accountOf(c); account != "" {
		subject, names = "account", append(names, "account", account)
	}
	if c.tenant { // there may be millions, and their keys are not the operator's to mend
		level = slog.LevelDebug
	}
	l.gate.log.Log(context.Background(), level, "otelsearch: "+subject+" "+what, append(names, attrs...)...)
}

// accountOf returns the name to give for c, which is empty for the engine and its own account.
func (l *lane) accountOf(c *circuit) string {
	if c == &l.own.circuit {
		return ""
	}
	return c.account
}

func why(v engine.Verdict) string { return cmp.Or(v.Reason.String(), v.Status.String()) }

// suspension returns the breaker that keeps calls from the engine as a whole, and
// whether that is its main account's. If there is none, the breaker is closed.
func (l *lane) suspension() (b breaker, ofAccount bool) {
	main := l.mainAccount()
	if !l.engine.resting.Load() && !main.resting.Load() {
		return b, false
	}
	b, other := l.engine.snapshot(), main.snapshot()
	if ofAccount = b.state == closed || other.state != closed && other.lastFailure > b.lastFailure; ofAccount {
		b, other = other, b
	}
	if other.state != closed { // one trouble has turned into another
		b.since = min(b.since, other.since)
	}
	return b, ofAccount
}

// resume ends an operator's suspension, and any rest or concurrency limit that began
// by an instant. It reports whether there was one.
func (l *lane) resume(by instant) (ended bool) {
	now := l.gate.now()
	ended = instant(l.halted.Swap(0)) > now
	reset := func(c *circuit) {
		l.update(c, now, func() {
			if c.state != closed && c.since <= by {
				c.close()
				ended = true
			}
			if c == &l.engine && l.limiter.since <= by {
				ended = l.limiter.on(now) || ended
				l.limiter, l.diagnosis = limiter{}, diagnosis{}
			}
		})
	}
	reset(&l.engine)
	for _, a := range slices.Concat([]*account{l.own}, l.otherAccounts(), l.gate.tenants.of(l)) {
		reset(&a.circuit)
	}
	return ended
}
