package collector

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/otelsearch/otelsearch/internal/schema"
)

// A stuckQueue answers no request until it is released.
type stuckQueue struct {
	exporter.Metrics
	release chan struct{}
}

func (q stuckQueue) ConsumeMetrics(context.Context, pmetric.Metrics) error {
	<-q.release
	return nil
}

func TestRequestsInARowWaitASecondInAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := stuckQueue{release: make(chan struct{})}
		defer close(queue.release)
		b, md := newBoundedWait(queue, new(atomic.Bool)), pmetric.NewMetrics()
		md.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Scope().SetName(schema.Scope)

		start := time.Now()
		for range 4 { // as a batch processor sends them
			if err := b.ConsumeMetrics(t.Context(), md); !errors.Is(err, errQueued) {
				t.Errorf("got %v, want %v", err, errQueued)
			}
		}
		if took := time.Since(start); took >= time.Second {
			t.Errorf("the requests waited %v", took)
		}
	})
}
