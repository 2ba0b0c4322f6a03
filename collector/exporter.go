package collector

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelsearch/otelsearch/internal/follower"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// A sender repeats its mistake in every export, so each kind is logged this often.
const warnEvery = time.Minute

type statsExporter struct {
	conn     *valkeyconn.Conn
	follower *follower.Follower

	log            *zap.Logger
	id             attribute.KeyValue
	refused, held  metric.Int64Counter
	refusalWarning [len(reasons)]rate.Sometimes
	gapWarning     rate.Sometimes
}

func newExporter(c *Config, set exporter.Settings) (*statsExporter, error) {
	s, err := c.store()
	if err != nil {
		return nil, err
	}
	meter := set.MeterProvider.Meter(schema.Scope + "/collector")
	refused, errRefused := meter.Int64Counter("otelcol_exporter_enginestats_refused_points", metric.WithUnit("{point}"),
		metric.WithDescription("Points of otelsearch's instruments that cannot be counted."))
	held, errHeld := meter.Int64Counter("otelcol_exporter_enginestats_held_writes", metric.WithUnit("{write}"),
		metric.WithDescription("Writes of an engine's totals that were held back, as some counter has not arrived."))

	e := &statsExporter{
		conn: s.Conn, follower: follower.New(s),
		log: set.Logger, id: attribute.String("exporter", set.ID.String()), refused: refused, held: held,
	}
	e.gapWarning.Interval = warnEvery
	for i := range e.refusalWarning {
		e.refusalWarning[i].Interval = warnEvery
	}
	return e, errors.Join(errRefused, errHeld)
}

func (e *statsExporter) push(ctx context.Context, md pmetric.Metrics) error {
	m := mapper{batch: e.follower.NewBatch(time.Now())}
	m.addMetrics(md)
	gaps, err := e.follower.Write(ctx, m.batch)
	if err != nil && !errors.Is(err, store.ErrBadKey) {
		return err // the request will come again, and be reported on then
	}
	e.reportGaps(ctx, gaps)
	// An error would have a gateway count a whole batch as dropped, so the
	// sender hears of refusals only when nothing could be used.
	if refusals := e.reportRefusals(ctx, &m.refusals); refusals != nil && m.batch.Empty() {
		err = status.Error(codes.InvalidArgument, refusals.Error()) // or the receiver would answer 500
	}
	if err != nil {
		return consumererror.NewPermanent(err)
	}
	return nil
}

// reportRefusals counts and logs them, and returns an example of each kind.
func (e *statsExporter) reportRefusals(ctx context.Context, refusals *refusals) (examples error) {
	for i, r := range refusals {
		if r.points == 0 {
			continue
		}
		reason := reasons[i].label
		e.refused.Add(ctx, r.points, metric.WithAttributes(e.id, attribute.String("reason", reason)))
		e.refusalWarning[i].Do(func() {
			e.log.Warn("Refused points", zap.String("reason", reason), zap.Int64("points", r.points), zap.Error(r.example))
		})
		examples = errors.Join(examples, r.example)
	}
	return examples
}

func (e *statsExporter) reportGaps(ctx context.Context, gaps []follower.Gap) {
	if len(gaps) == 0 {
		return
	}
	e.held.Add(ctx, int64(len(gaps)), metric.WithAttributes(e.id))
	e.gapWarning.Do(func() {
		e.log.Warn("Holding back engines until all their counters arrive", zap.Int("engines", len(gaps)),
			zap.Error(fmt.Errorf("engine %q of writer %q lacks series of %s; unless batching split the request, "+
				"a view, a filter or a cardinality limit drops them, or the app does not send zeros",
				gaps[0].Engine, gaps[0].Writer, strings.Join(gaps[0].Missing, ", "))))
	})
}

func (e *statsExporter) shutdown(context.Context) error {
	e.conn.Close()
	return nil
}
