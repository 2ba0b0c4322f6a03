package record

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/internal/backoff"
)

// Track has the provider's records count their running calls, a cost that other
// programs are spared. drain waits until those calls have been counted, or ctx ends.
// It does not wait for calls that start later, so traffic cannot hold it for ever.
func Track(provider metric.MeterProvider) (drain func(context.Context) error) {
	s := sourceFor(provider)
	s.tracking.Store(true)
	return func(ctx context.Context) error {
		s.tracking.Store(false)
		// Polling spares every call the cost of signalling that it was the last.
		for slices.ContainsFunc(s.list(), func(r *Record) bool { return r.running.Load() > 0 }) {
			if !backoff.Sleep(ctx, 5*time.Millisecond) {
				return fmt.Errorf("calls that are still running will not be stored: %w", ctx.Err())
			}
		}
		return nil
	}
}

// Begin notes that a call has started, in place of its hold, which may be nil. If
// Begin reports true, the caller must call [Record.End] once the call has been counted.
func (r *Record) Begin(h *Hold) (awaited bool) {
	if h == nil && !r.source.tracking.Load() {
		return false
	}
	r.running.Add(1) // before the release, so that a drain sees no gap
	if awaited = h.Release() || r.source.tracking.Load(); !awaited {
		r.End()
	}
	return awaited
}

// End undoes [Record.Begin].
func (r *Record) End() { r.running.Add(-1) }

// A Hold has a drain wait for a call that is on its way to [Record.Begin] in a
// goroutine for which nobody else waits. It is safe for concurrent use.
type Hold struct{ record atomic.Pointer[Record] }

var released = new(Record) // marks a Hold whose call has begun or ended

// Take counts the call as running in r, which may be nil, unless h has been released.
func (h *Hold) Take(r *Record) {
	if r != nil && r.Begin(nil) && !h.record.CompareAndSwap(nil, r) {
		r.End()
	}
}

// Release ends the hold for good, and reports whether it had been taken.
func (h *Hold) Release() (held bool) {
	if h == nil {
		return false
	}
	r := h.record.Swap(released)
	if held = r != nil && r != released; held {
		r.End()
	}
	return held
}
