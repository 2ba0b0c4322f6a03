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

var errQueued = errors.New("engine stats are queued, since Valkey has not taken them yet; sending them again is safe")

// A boundedWait keeps an outage of Valkey from holding up the rest of the
// Collector. A request that takes too long gets an error that invites a retry,
// but stays in the queue too, in case its sender has gone by then.
type boundedWait struct {
	exporter.Metrics
	overdue *atomic.Bool // a request has taken too long, and no write has succeeded since
}

func (b boundedWait) ConsumeMetrics(ctx context.Context, md pmetric.Metrics) error {
	if !hasOurScope(md) {
		return nil
	}
	done := make(chan error, 1)
	go func() { done <- b.Metrics.ConsumeMetrics(context.WithoutCancel(ctx), md) }()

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
