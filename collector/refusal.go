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
		"raise it to %d series for each engine, in Go with sdkmetric.WithCardinalityLimit", schema.MaxWidth)
	errNoWriter = fmt.Errorf("%w: neither the scope nor the resource has the string attribute %s", follower.ErrName, schema.WriterKey)
	errShape    = errors.New("bad instrument")
)

// reasons gives each kind of refusal the label under which it is counted.
var reasons = map[error]string{
	errDelta: "delta", errOverflow: "overflow", errShape: "instrument", schema.ErrCoarse: "buckets",
	follower.ErrName: "name", follower.ErrTime: "timestamp", follower.ErrValue: "value",
}

// A refusal is the points of one request that were refused for one reason.
type refusal struct {
	points  int64
	example error
}

// refuse tallies points under err, unless it is nil.
func (m *mapper) refuse(points int, err error) {
	if err == nil || points == 0 {
		return
	}
	for kind, label := range reasons {
		if r := m.refusals[label]; errors.Is(err, kind) {
			if r.example == nil {
				r.example = fmt.Errorf("%s from service %.64q: %w", m.instrument, m.service, err)
			}
			m.refusals[label] = refusal{r.points + int64(points), r.example}
		}
	}
}
