package otelsearch

import (
	"context"
	"sync"

	"github.com/otelsearch/otelsearch/internal/callpath"
)

// An expiry counts a call whose search has left it behind as soon as the call's context
// ends, since an engine that ignores its context may never return. Whichever comes
// first, the expiry or the engine's return, counts the call.
type expiry struct {
	meter *meter
	ctx   context.Context
	begun begun

	mu       sync.Mutex
	returned bool
	unwatch  func() bool      // nil until the search has left
	counted  *callpath.Report // nil unless the context ended first
}

// watch is called when the search is done with the call.
func (e *expiry) watch() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.returned {
		e.unwatch = context.AfterFunc(e.ctx, e.expire)
	}
}

func (e *expiry) expire() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.returned {
		return
	}
	a, ctx := attempt{begun: e.begun}, e.ctx
	a.Latency = callpath.Now() - a.start
	e.meter.failed(ctx, &a, ctx.Err())
	e.meter.finish(ctx, &a)
	e.counted = new(a.Report)
}

// cancel is called when the engine returns. It returns the report on the call if
// that has already been counted, and otherwise nil.
func (e *expiry) cancel() *callpath.Report {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.returned = true; e.unwatch != nil {
		e.unwatch()
	}
	return e.counted
}
