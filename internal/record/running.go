package record

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/internal/backoff"
)

// Begin notes that a call has started. If it reports true, the caller must call
// [Record.End] once the call has been counted.
func (r *Record) Begin() (awaited bool) {
	if r.draining.Load() {
		return false
	}
	r.running.Add(1)
	return true
}

// End undoes [Record.Begin].
func (r *Record) End() { r.running.Add(-1) }

// Drain waits until the provider's running calls have been counted, or ctx ends.
// It does not wait for calls that start later, so traffic cannot hold it for ever.
func Drain(ctx context.Context, provider metric.MeterProvider) error {
	records := sourceFor(provider).list()
	for _, r := range records {
		r.draining.Store(true)
	}
	// Polling spares every call the cost of signalling that it was the last.
	for {
		var running int32
		for _, r := range records {
			running += r.running.Load()
		}
		if running == 0 {
			return nil
		}
		if !backoff.Sleep(ctx, 5*time.Millisecond) {
			return fmt.Errorf("calls still running, which will not be stored: %d: %w", running, ctx.Err())
		}
	}
}
