package gate

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/ledger"
)

// A permit is one call, from its admission to its end.
type permit struct {
	lane    *lane
	ctx     context.Context
	payer   string   // the account's name
	account *account // nil for a tenant with no failures

	early                     bool // it is counted in lane.early
	engineTrial, accountTrial bool
	place                     instant // when it took a place at the limiter, or 0
	reservation               ledger.Reservation
}

var permits = sync.Pool{New: func() any { return new(permit) }}

// plainCall stands for a call with no charge. It is never changed.
var plainCall = new(callpath.Call)

// admit decides on one call. Health is asked first, so that a call which it refuses
// uses up neither a turn nor credits.
func (l *lane) admit(ctx context.Context) (engine.Permit, error) {
	call, ticket := callpath.From(ctx)
	call = cmp.Or(call, plainCall)
	p := permits.Get().(*permit)
	p.lane, p.ctx, p.payer = l, ctx, call.Charge.Account
	p.account = l.payer(p.payer)
	if p.payer != "" {
		call.Undeclared = !p.account.declared()
	}

	err := p.pass()
	if err == nil && p.account.declared() {
		if p.reservation, err = p.account.limits.Reserve(ctx, l.name, call.Charge, ticket.Terms()); err == nil {
			err = p.pass() // A suspension may have begun while the call waited for its turn.
		}
	}
	if err != nil {
		p.Settle(callpath.Refusal())
		return nil, err
	}
	if p.early = !l.proven.Load(); p.early {
		l.early.Add(1)
	}
	return p, nil
}

// pass returns the refusal of an operator, a breaker or the limiter, or nil.
func (p *permit) pass() error {
	l, a := p.lane, p.account
	if !l.restricted.Load() && (a == nil || !a.tripped.Load()) {
		return nil
	}
	l.lock(a)
	defer l.unlock(a)
	now := l.gate.now()

	if now < l.pausedUntil {
		l.lastPaused = now
		return &engine.RefusedError{Cause: engine.CauseSuspended, Operator: true, Until: l.order.End()}
	}
	l.pausedUntil = 0
	if a != nil {
		if err := p.passBreaker(&a.circuit, &p.accountTrial, now); err != nil {
			if a != l.own {
				l.lastLimited = now
			}
			return err
		}
	}
	if err := p.passBreaker(&l.engine, &p.engineTrial, now); err != nil {
		return err
	}
	if l.limiter.on(now) && p.place == 0 {
		if !l.limiter.admit(now) {
			l.lastLimited = now
			return &engine.RefusedError{Cause: engine.CauseSaturated, Until: time.Now().Add(l.limiter.target())}
		}
		p.place = now
	}
	return nil
}

// passBreaker returns c's refusal, or nil. A call that is already c's trial passes again.
func (p *permit) passBreaker(c *circuit, trial *bool, now instant) error {
	ok := *trial && c.state != waiting
	if !ok {
		ok, *trial = c.admit(now, p.deadline()-now)
	}
	if c.turn == now {
		p.lane.share(c)
	}
	if ok {
		return nil
	}
	return &engine.RefusedError{
		Cause: engine.CauseSuspended, Reason: c.cause.Reason, Account: p.lane.accountOf(c),
		Until: time.Now().Add(c.due(now) - now), Asked: callpath.NamedWait(c.cause) > 0,
	}
}

func (p *permit) deadline() instant {
	if deadline, ok := p.ctx.Deadline(); ok {
		return p.lane.gate.instant(deadline)
	}
	return never
}

// Done implements [engine.Permit].
func (p *permit) Done(v engine.Verdict, latency time.Duration) {
	if !p.account.declared() {
		p.end(v, latency)
		return
	}
	report := callpath.Report{Verdict: v, Latency: latency}
	if v.Status == engine.StatusShed {
		report.Delivery = callpath.Unsent
	} else if v.Status != engine.StatusOK {
		report.Delivery = callpath.DeliveryOf(v, nil)
	}
	p.Settle(report)
}

// Settle implements [callpath.Permit].
func (p *permit) Settle(report callpath.Report) (credits int64) {
	reservation := p.reservation
	p.end(report.Verdict, report.Latency) // first, since settling may linger
	return reservation.Settle(&report)
}

// end tells the breakers and the limiter how the call went, and recycles p.
func (p *permit) end(v engine.Verdict, latency time.Duration) {
	l := p.lane
	o := outcome{Verdict: v, now: l.gate.now(), latency: max(latency, 0), patience: never}
	if p.early {
		if l.early.Add(-1); v.Status == engine.StatusOK {
			l.proven.Store(true)
		}
	}
	if v.Status == engine.StatusTimeout {
		o.patience = p.deadline() - (o.now - o.latency)
	} else if !l.proven.Load() {
		o.pending = int(l.early.Load())
	}
	p.judge(&o)
	l.gate.link.noteCall()
	*p = permit{}
	permits.Put(p)
}

// judge gives an outcome to the breakers and the limiter. A failure counts against the
// account or the engine, and says nothing of the other.
func (p *permit) judge(o *outcome) {
	l, a := p.lane, p.account
	failed := o.Status != engine.StatusOK && o.Status != engine.StatusCanceled && o.Status != engine.StatusShed
	accountFailed := failed && callpath.BlamesAccount(o.Verdict)
	if a == nil && accountFailed {
		a = l.gate.tenants.find(l, p.payer, true)
	}

	l.lock(a)
	defer l.unlock(a)
	if a != nil {
		if a.usual.answers == 0 { // so that its errors do not outrun its first answers
			a.usual.latency = l.engine.usual.latency
		}
		p.record(&a.circuit, o, accountFailed, p.accountTrial)
	}
	timedOut := p.record(&l.engine, o, failed && !accountFailed, p.engineTrial) && o.Status == engine.StatusTimeout
	if timedOut {
		l.diagnosis.patience = o.latency
	}
	if p.place != 0 && p.place >= l.limiter.since && l.limiter.on(o.now) {
		if l.limiter.release(p.place, o.now, o.latency); timedOut || o.Status == engine.StatusOK {
			l.limiter.adjust(o.now, o.latency)
		}
	}
}

// record gives an outcome to a breaker, and reports whether it counted as a failure.
func (p *permit) record(c *circuit, o *outcome, blamed, trial bool) bool {
	switch {
	case o.Status == engine.StatusOK:
		c.answered(o.now, o.latency)
	case blamed && c.failed(o):
		if c.turn == o.now || c.suspects(o.now) {
			p.lane.share(c)
		}
		return true
	case trial:
		c.void()
	}
	return false
}
