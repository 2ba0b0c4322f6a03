package collector

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelsearch/otelsearch/internal/follower"
	"github.com/otelsearch/otelsearch/internal/store"
)

// A statsExporter writes the requests that the Collector's queue hands to it.
type statsExporter struct {
	store    store.Store
	follower *follower.Follower
	overdue  atomic.Bool // see boundedWait

	reporter
	log         *zap.Logger
	zoneRenewal rate.Sometimes
	zoneWarning sync.Once
}

func (e *statsExporter) push(ctx context.Context, md pmetric.Metrics) error {
	m := mapper{batch: e.follower.NewBatch(time.Now()), refusals: map[string]refusal{}}
	m.addMetrics(md)
	usable := !m.batch.Empty()
	report, err := e.follower.Write(ctx, m.batch)
	e.reportWrite(ctx, report)
	if store.IsOutage(err) {
		return err // the request will come again, and its refusals be reported then
	}
	if usable {
		e.overdue.Store(false)
		e.zoneRenewal.Do(func() { e.keepZone(ctx) })
	}
	// An error would have a gateway count a whole batch as dropped, so the
	// sender hears of refusals only when nothing could be used.
	if refusals := e.reportRefusals(ctx, m.refusals); refusals != nil && !usable {
		err = status.Error(codes.InvalidArgument, refusals.Error()) // or the receiver would answer 500
	}
	if err != nil {
		return consumererror.NewPermanent(err)
	}
	return nil
}

// keepZone stores the time zone for readers. A failure must not fail an export,
// and the next renewal makes it good.
func (e *statsExporter) keepZone(ctx context.Context) {
	if err := e.store.KeepZone(ctx); errors.Is(err, store.ErrOtherZone) {
		e.zoneWarning.Do(func() { e.log.Warn("Check the timezone setting", zap.Error(err)) })
	}
}

func (e *statsExporter) shutdown(context.Context) error {
	e.store.Close()
	return nil
}
