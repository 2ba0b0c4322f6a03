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

// A circuit is the breaker of an engine or of an account. Its lane's lock guards it.
type circuit struct {
	breaker
	account string // its name or, for a tenant, a hash of that; empty for an engine
	tenant  bool

	tripped atomic.Bool // the breaker is not closed
	shared  sync.Mutex  // guards the breaker of a declared account, which several lanes may use
}

// flipped reports whether a suspension has begun or ended since the last time it was asked.
func (c *circuit) flipped() bool {
	tripped := c.state != closed
	if tripped == c.tripped.Load() {
		return false
	}
	c.tripped.Store(tripped)
	return true
}

// A lane is the gate's state for one engine.
type lane struct {
	gate *Gate
	name string

	own        *account // the one with the engine's name
	declared   sync.Map // the set of other declared accounts that it has used
	ownUsed    atomic.Bool
	hasTenants atomic.Bool

	// restricted is set while an operator, the breaker or the limiter may refuse a call.
	// Otherwise calls are admitted without the lock.
	restricted atomic.Bool

	// Until the engine's first answer its latency is unknown, so its calls in flight are counted.
	proven atomic.Bool
	early  atomic.Int64

	mu          sync.Mutex
	engine      circuit
	limiter     limiter
	diagnosis   diagnosis
	order       gatestore.Order // an operator's latest
	pausedUntil instant         // when an operator's suspension ends, or 0

	// When a call was last refused for an operator, and by the limiter or an account.
	lastPaused, lastLimited instant
}

func newLane(g *Gate, name string) *lane {
	return &lane{gate: g, name: name, own: cmp.Or(g.declared[name], &account{circuit: circuit{account: name}})}
}

// lock locks the lane together with one of its accounts, which may be nil.
func (l *lane) lock(a *account) {
	l.mu.Lock()
	if a.declared() {
		a.shared.Lock()
	}
}

// unlock acts on any suspension that began or ended under the lock. It logs only after
// unlocking, since a log may block.
func (l *lane) unlock(a *account) {
	if l.engine.flipped() {
		l.diagnosis.follow(&l.engine.breaker, &l.limiter, l.gate.now())
		defer l.announce(&l.engine, l.engine.breaker)
	}
	if a != nil && a.flipped() {
		defer l.announce(&a.circuit, a.breaker)
	}
	if restricted := l.pausedUntil != 0 || l.engine.state != closed || l.limiter.limit > 0; restricted != l.restricted.Load() {
		l.restricted.Store(restricted)
	}
	if a.declared() {
		a.shared.Unlock()
	}
	l.mu.Unlock()
}

// announce tells the log and the other replicas that c's breaker has become b.
func (l *lane) announce(c *circuit, b breaker) {
	subject, attrs := "engine", []any{"engine", l.name}
	if account := l.accountOf(c); account != "" {
		subject, attrs = "account", append(attrs, "account", account)
	}
	event, level := "resumed", slog.LevelInfo
	if now := l.gate.now(); b.state != closed {
		event, level = "suspended", slog.LevelWarn
		attrs = append(attrs, "why", why(b.cause), "for", (b.due(now) - now).Round(time.Millisecond))
	}
	if c.tenant { // There may be millions, and their keys are not the operator's to mend.
		level = slog.LevelDebug
	}
	l.share(c)
	l.gate.log.Log(context.Background(), level, "otelsearch: "+subject+" "+event, attrs...)
}

// share has the link exchange notes at once, unless c is a tenant's, which stays out of Valkey.
func (l *lane) share(c *circuit) {
	if !c.tenant {
		l.gate.link.hurry()
	}
}

// accountOf returns the name to give for c, which is empty for the engine and its own account.
func (l *lane) accountOf(c *circuit) string {
	if c == &l.own.circuit {
		return ""
	}
	return c.account
}

func why(v engine.Verdict) string { return cmp.Or(v.Reason.String(), v.Status.String()) }

// resume ends any suspension or concurrency limit that began by an instant, and reports
// whether there was one.
func (l *lane) resume(by instant) (ended bool) {
	for _, a := range slices.Concat([]*account{l.own}, l.otherAccounts(), l.gate.tenants.of(l)) {
		l.lock(a)
		ended = a.resume(by) || ended
		l.unlock(a)
	}
	l.lock(nil)
	defer l.unlock(nil)
	if l.limiter.since <= by {
		ended = l.limiter.on(l.gate.now()) || ended
		l.limiter, l.diagnosis = limiter{}, diagnosis{}
	}
	return l.engine.resume(by) || ended
}
