package gate

import (
	"context"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/gatestore"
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

// admit decides on one call. Health is asked first, so that a call which it refuses
// uses up neither a turn nor credits.
func (l *lane) admit(ctx context.Context) (engine.Permit, error) {
	p := permits.Get().(*permit)
	p.lane, p.ctx = l, ctx
	call := callpath.From(ctx)
	if call != nil {
		p.payer = call.Charge.Account
	}
	p.account = l.payer(p.payer)
	declared := p.account.declared()
	if p.payer != "" {
		call.Undeclared = !declared
	}

	err := p.pass()
	if err == nil && declared {
		var charge engine.Charge
		var terms callpath.Terms
		if call != nil {
			charge, terms = call.Charge, call.Terms
		}
		if p.reservation, err = p.account.limits.Reserve(ctx, l.name, charge, terms); err == nil {
			err = p.pass() // a suspension may have begun while the call waited for its turn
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
	l := p.lane
	accountRests := p.account != nil && p.account.resting.Load()
	if !accountRests && !l.engine.resting.Load() && !l.limited.Load() && l.halted.Load() == 0 {
		return nil
	}
	now := l.gate.now()
	if until := l.halted.Load(); instant(until) > now {
		l.lastHalted.Store(int64(now))
		refusal := &engine.RefusedError{Cause: engine.CauseSuspended, Operator: true}
		if end := l.order.Load().Until; end.Before(gatestore.Forever) {
			refusal.Until = end
		}
		return refusal
	} else if until != 0 {
		l.halted.CompareAndSwap(until, 0)
	}
	if accountRests {
		if err := p.passBreaker(&p.account.circuit, &p.accountTrial, now); err != nil {
			if p.account != l.own {
				l.lastLimited.Store(int64(now))
			}
			return err
		}
	}
	if err := p.passBreaker(&l.engine, &p.engineTrial, now); err != nil {
		return err
	}
	return p.passLimiter(now)
}

func (p *permit) passBreaker(c *circuit, trial *bool, now instant) (err error) {
	l, patience := p.lane, p.deadline()-now
	l.update(c, now, func() {
		if *trial && c.state != waiting {
			return
		}
		var ok bool
		if ok, *trial = c.admit(now, patience); !ok {
			err = &engine.RefusedError{
				Cause: engine.CauseSuspended, Reason: c.cause.Reason, Account: l.accountOf(c),
				Until: time.Now().Add(c.due(now) - now), Asked: namesWait(c.cause),
			}
		}
	})
	return err
}

func (p *permit) passLimiter(now instant) error {
	l := p.lane
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	switch {
	case !l.limiter.on(now):
		l.limited.Store(false)
	case p.place != 0:
	case l.limiter.admit(now):
		p.place = now
	default:
		l.lastLimited.Store(int64(now))
		return &engine.RefusedError{Cause: engine.CauseSaturated, Until: time.Now().Add(l.limiter.target())}
	}
	return nil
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
	now, latency := l.gate.now(), max(latency, 0)
	if p.early {
		if l.early.Add(-1); v.Status == engine.StatusOK {
			l.proven.Store(true)
		}
	}
	if v.Status == engine.StatusOK && p.place == 0 {
		if a := p.account; a != nil {
			l.answered(&a.circuit, now, latency)
		}
		l.answered(&l.engine, now, latency)
	} else {
		p.judge(&outcome{Verdict: v, now: now, latency: latency, patience: never})
	}
	l.gate.link.noteCall()
	*p = permit{}
	permits.Put(p)
}

// judge gives an outcome to the breakers and the limiter. A failure counts against the
// account or the engine, and says nothing of the other.
func (p *permit) judge(o *outcome) {
	l := p.lane
	if o.Status == engine.StatusTimeout {
		o.patience = p.deadline() - (o.now - o.latency)
	} else if !l.proven.Load() {
		o.pending = int(l.early.Load())
	}
	failed := o.Status != engine.StatusOK && o.Status != engine.StatusCanceled && o.Status != engine.StatusShed
	accountFailed := failed && callpath.BlamesAccount(o.Verdict)
	if p.account == nil && accountFailed {
		p.account = l.gate.tenants.find(l, p.payer, true)
	}
	if a := p.account; a != nil {
		latency := l.engine.snapshot().usual.latency
		l.update(&a.circuit, o.now, func() {
			if a.usual.answers == 0 { // so that its errors do not outrun its first answers
				a.usual.latency = latency
			}
			p.record(&a.circuit, o, accountFailed, p.accountTrial)
		})
	}
	l.update(&l.engine, o.now, func() {
		timedOut := p.record(&l.engine, o, failed && !accountFailed, p.engineTrial) && o.Status == engine.StatusTimeout
		if timedOut {
			l.diagnosis.patience = o.latency
		}
		if p.place != 0 && p.place >= l.limiter.since && l.limiter.on(o.now) {
			if l.limiter.release(p.place, o.now, o.latency); timedOut || o.Status == engine.StatusOK {
				l.limiter.adjust(o.now, o.latency)
			}
		}
	})
}

// record gives an outcome to a breaker, and reports whether it counted as a failure.
func (p *permit) record(c *circuit, o *outcome, blamed, trial bool) bool {
	switch {
	case o.Status == engine.StatusOK:
		c.answered(o.now, o.latency)
	case blamed && c.failed(*o):
		if !c.tenant && c.suspects(o.now) {
			p.lane.gate.link.hurry()
		}
		return true
	case trial:
		c.void()
	}
	return false
}
