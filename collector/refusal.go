package collector

import (
	"errors"
	"fmt"

	"github.com/otelsearch/otelsearch/internal/follower"
	"github.com/otelsearch/otelsearch/internal/schema"
)

var (
	errDelta = errors.New("the temporality must be cumulative, since a delta that is sent twice would count twice; " +
		"set OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=cumulative in the app, or put the delta_to_cumulative processor before this exporter")
	errOverflow = fmt.Errorf("the app's cardinality limit cut off some engines; "+
		"raise it to %d series for each engine, in Go with sdkmetric.WithCardinalityLimit", schema.MaxWidth())
	errNoWriter = fmt.Errorf("%w: neither the scope nor the resource has the string attribute %s", follower.ErrName, schema.WriterKey)
	errShape    = errors.New("bad instrument")
)

// reasons are the kinds of refusal, by the label under which they are counted.
var reasons = [...]struct {
	label string
	err   error
}{
	{"delta", errDelta},
	{"overflow", errOverflow},
	{"instrument", errShape},
	{"buckets", schema.ErrCoarse},
	{"name", follower.ErrName},
	{"timestamp", follower.ErrTime},
	{"value", follower.ErrValue},
}

// refusals tallies one request's refused points, in the order of reasons.
type refusals [len(reasons)]struct {
	points  int64
	example error
}

func (rs *refusals) add(service, instrument string, points int, err error) {
	for i := range rs {
		if r := &rs[i]; errors.Is(err, reasons[i].err) {
			r.points += int64(points)
			if r.example == nil {
				r.example = fmt.Errorf("%s from service %.64q: %w", instrument, service, err)
			}
		}
	}
}
