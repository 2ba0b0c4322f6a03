package record

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/internal/backoff"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// Track has a source count its running calls, as [Drain] needs; other sources are spared
// that cost. scope has the attributes of an instrument's scope, which name its source.
// Call Track from a view, so that it also reaches a source made for the global provider.
func Track(scope attribute.Set) {
	id, _ := scope.Value(schema.WriterKey)
	if s := find(func(s *Source) bool { return s.WriterID == id.AsString() }); s != nil {
		s.tracked.Store(true)
	}
}

// Drain waits until the provider's running calls have been counted, or ctx ends.
// It does not wait for calls that start later, so traffic cannot hold it for ever.
func Drain(ctx context.Context, provider metric.MeterProvider) error {
	s := sourceFor(provider)
	s.tracked.Store(false)
	// Polling spares every call the cost of signalling that it was the last. A call
	// goes from held to running, so looking in that order cannot miss it.
	for s.held.Load() > 0 || slices.ContainsFunc(s.list(), func(r *Record) bool { return r.running.Load() > 0 }) {
		if !backoff.Sleep(ctx, 5*time.Millisecond) {
			return fmt.Errorf("calls that are still running will not be stored: %w", ctx.Err())
		}
	}
	return nil
}

// Begin notes that a call has started, in place of its hold, which may be nil. If
// Begin reports true, the caller must call [Record.End] once the call has been counted.
func (r *Record) Begin(h *Hold) (awaited bool) {
	if awaited = r.source.tracked.Load() || h != nil && h.source.Load() == r.source; awaited {
		r.running.Add(1)
		h.Release()
	}
	return awaited
}

// End undoes [Record.Begin].
func (r *Record) End() { r.running.Add(-1) }

// A Hold has [Drain] wait for a call that is on its way to [Record.Begin] in a
// goroutine for which nobody else waits. It is safe for concurrent use.
type Hold struct{ source atomic.Pointer[Source] }

var released = new(Source) // marks a Hold whose call has begun or ended

// Take holds the provider of r, which may be nil, unless h has been released.
func (h *Hold) Take(r *Record) {
	if r == nil || !r.source.tracked.Load() {
		return
	}
	r.source.held.Add(1)
	if !h.source.CompareAndSwap(nil, r.source) {
		r.source.held.Add(-1)
	}
}

// Release ends the hold for good.
func (h *Hold) Release() {
	if h == nil {
		return
	}
	if s := h.source.Swap(released); s != nil && s != released {
		s.held.Add(-1)
	}
}
