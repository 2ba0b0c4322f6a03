package fanout

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
)

// A reply is how one engine's call ended.
type reply struct {
	member   int // its index in the group
	response engine.Response
	verdict  engine.Verdict
	err      error // never nil if the call failed
}

// A round is one search's wait for its replies. Only that search's goroutine
// uses it.
type round struct {
	*Group
	start      time.Time
	calls      []call // one for each member
	pending    int
	answered   bool          // whether any engine has
	lastAnswer time.Duration // when the latest one did, since start
}

type call struct {
	reply
	done  bool
	trial time.Duration // the longer wait that it was granted, if any
}

// ask calls every engine at once, and returns how each call ended. It does not
// wait for the calls that it cuts off, which may ignore their context.
func (g *Group) ask(ctx context.Context, q engine.Query) []call {
	r := round{Group: g, start: time.Now(), calls: make([]call, len(g.members)), pending: len(g.members)}
	if ctx.Err() != nil {
		r.abandon(ctx, false)
		return r.calls
	}
	var terms callpath.Terms
	if len(g.members) > 1 && !g.requireAll { // the search can do without any one engine
		terms.WaitUntil = r.start.Add(g.slack())
	}
	ctx, stop := context.WithTimeoutCause(ctx, g.timeout, engine.ErrLate)
	defer stop()
	ctx, cutOff := context.WithCancelCause(ctx)
	defer cutOff(nil)

	replies := make(chan reply, len(g.members)) // has room for all, so that a late call never blocks
	for i, m := range g.members {
		go m.search(ctx, q, terms, i, replies)
	}
	timer := time.NewTimer(g.timeout)
	defer timer.Stop()
	for r.pending > 0 {
		select {
		case reply := <-replies:
			r.receive(ctx, reply)
		case <-timer.C:
		case <-ctx.Done():
		}
		if r.pending == 0 || len(replies) > 0 { // what has arrived is never late
			continue
		}
		if wait := r.timeLeft(); ctx.Err() == nil && wait > 0 {
			timer.Reset(wait)
			continue
		}
		cutOff(engine.ErrLate)
		r.abandon(ctx, timedOut(ctx))
	}
	return r.calls
}

// search sends exactly one reply, even if the engine panics.
func (m *member) search(ctx context.Context, q engine.Query, terms callpath.Terms, index int, replies chan<- reply) {
	r, returned := reply{member: index}, false
	defer func() {
		if !returned {
			r.verdict = engine.Verdict{Status: engine.StatusError, Reason: engine.ReasonPanic}
			r.err = &PanicError{recover(), debug.Stack()}
		}
		replies <- r
	}()
	response, report, err := callpath.Search(ctx, m.engine, q, terms)
	r.response, r.verdict, r.err = response, report.Verdict, err
	returned = true
	if r.err == nil && r.verdict.Status != engine.StatusOK {
		r.err = errorFor(r.verdict)
	}
}

// errorFor returns an error for a failure that came inside an answer.
func errorFor(v engine.Verdict) error {
	kind := errors.New(v.Status.String())
	switch v.Status {
	case engine.StatusRateLimited:
		kind = engine.ErrRateLimited
	case engine.StatusBlocked:
		kind = engine.ErrBlocked
	default:
	}
	return engine.WithReason(fmt.Errorf("the answer reports a failure: %w", kind), v.Reason)
}

func (r *round) receive(ctx context.Context, reply reply) {
	if v, ended := callpath.VerdictOfContext(ctx); ended && reply.err != nil && v == reply.verdict {
		return // it only echoes the end of the context, which abandon reports for all alike
	}
	c := &r.calls[reply.member]
	c.reply, c.done = reply, true
	r.pending--
	if reply.err == nil {
		r.answered, r.lastAnswer = true, time.Since(r.start)
		r.members[reply.member].latency.answered(r.lastAnswer, c.trial > 0)
	}
}

// abandon ends the calls still pending with the reason that ctx ended. If they
// are late, that counts against their engines.
func (r *round) abandon(ctx context.Context, late bool) {
	err := context.Cause(ctx)
	if !errors.Is(err, engine.ErrLate) && !errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	v, _ := callpath.VerdictOfContext(ctx)
	for i := range r.calls {
		if c := &r.calls[i]; !c.done {
			c.reply = reply{verdict: v, err: err}
			if late {
				r.members[i].latency.missed()
			}
		}
	}
	r.pending = 0
}

// timedOut reports whether ctx ended for lack of time, and not because the
// caller gave up.
func timedOut(ctx context.Context) bool {
	return errors.Is(context.Cause(ctx), context.DeadlineExceeded) || errors.Is(ctx.Err(), context.DeadlineExceeded)
}

// timeLeft returns how much longer the pending calls are worth waiting for.
func (r *round) timeLeft() time.Duration {
	if r.requireAll || !r.answered {
		return r.timeout
	}
	limit, expected := r.minWait, 0
	for i := range r.calls {
		if c := &r.calls[i]; !c.done {
			allowed, hung := r.members[i].latency.allowance(r.lastAnswer, r.slack())
			limit = max(limit, allowed, c.trial)
			if !hung {
				expected++
			}
		}
	}
	if expected > len(r.calls)/2 { // stragglers are the few, so this is a slow search
		return r.timeout
	}
	elapsed := time.Since(r.start)
	if elapsed >= limit {
		for i := range r.calls {
			if c := &r.calls[i]; !c.done && c.trial == 0 {
				c.trial = r.members[i].latency.trial(r.lastAnswer)
				limit = max(limit, c.trial)
			}
		}
	}
	return limit - elapsed
}
