package collector

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/otelsearch/otelsearch/internal/schema"
)

// How long a request waits for Valkey. A receiver hands a request to its
// pipelines one after another, so they all wait with it. The shorter time applies
// while Valkey is known to be away: behind a batch processor, waits add up.
const (
	usualWait  = 800 * time.Millisecond
	outageWait = 50 * time.Millisecond
)

// shutdownWait is how long the queue may take to drain. Against a Valkey that
// hangs, each request in it would otherwise take its whole timeout.
const shutdownWait = 5 * time.Second

var errQueued = errors.New("engine stats are queued, since Valkey has not taken them yet; sending them again is safe")

// A boundedWait keeps an outage of Valkey from holding up the rest of the
// Collector. A request that takes too long gets an error that invites a retry,
// but stays in the queue too, in case its sender has gone by then.
type boundedWait struct {
	exporter.Metrics
	overdue *atomic.Bool // a request has taken too long, and no write has succeeded since

	queueCtx context.Context // ends when the queued requests are given up
	giveUp   context.CancelFunc
}

func newBoundedWait(queue exporter.Metrics, overdue *atomic.Bool) boundedWait {
	ctx, giveUp := context.WithCancel(context.Background())
	return boundedWait{queue, overdue, ctx, giveUp}
}

func (b boundedWait) ConsumeMetrics(ctx context.Context, md pmetric.Metrics) error {
	if !hasOurScope(md) {
		return nil
	}
	done := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(b.queueCtx, cancel)()
		done <- b.Metrics.ConsumeMetrics(ctx, md)
	}()

	wait := usualWait
	if b.overdue.Load() {
		wait = outageWait
	}
	select {
	case err := <-done:
		return err
	case <-time.After(wait):
		b.overdue.Store(true)
		return errQueued
	}
}

func (b boundedWait) Shutdown(ctx context.Context) error {
	defer b.giveUp()
	defer time.AfterFunc(shutdownWait, b.giveUp).Stop()
	return b.Metrics.Shutdown(ctx)
}

func hasOurScope(md pmetric.Metrics) bool {
	for _, rm := range md.ResourceMetrics().All() {
		for _, sm := range rm.ScopeMetrics().All() {
			if sm.Scope().Name() == schema.Scope {
				return true
			}
		}
	}
	return false
}
