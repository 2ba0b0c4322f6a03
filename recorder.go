package otelsearch

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// A Recorder counts the calls to one engine, for servers that time their own
// calls. It is safe for concurrent use.
type Recorder struct {
	name   string
	record *record.Record
}

// NewRecorder returns a Recorder for the named engine. Names follow the rules
// of [Wrap], and share their totals with it.
func NewRecorder(name string, opts ...Option) (*Recorder, error) {
	r, _, err := newRecorder(name, opts)
	if err != nil {
		return nil, err
	}
	return &r, nil
}

func newRecorder(name string, opts []Option) (r Recorder, c config, err error) {
	r.name = name
	if c, err = newConfig(opts); err == nil {
		r.record, err = record.For(c.meters, name)
	}
	if err != nil {
		err = fmt.Errorf("otelsearch: %w", err)
	}
	return r, c, err
}

// Record counts one call. It does no I/O and does not allocate.
//
// A value that would spoil the totals, such as a NaN score or a negative count,
// is left out and reported through [otel.Handle], at most once a minute for
// each engine. The call itself is still counted.
func (r *Recorder) Record(ctx context.Context, outcome engine.Outcome, latency time.Duration) {
	defer r.survive("recording a call")
	r.record.Add(ctx, r.check(outcome, latency))
}

// check brings an outcome into range.
func (r *Recorder) check(o engine.Outcome, latency time.Duration) record.Call {
	if o.Status > engine.StatusShed {
		r.complain("status %d does not exist; counted as an error", uint8(o.Status))
		o.Status = engine.StatusError
	}
	empty := o.Status == engine.StatusOK && o.Results == 0
	if o.Results < 0 || int64(o.Results) > math.MaxInt32 {
		r.complain("result count %d is out of range; counted as 0", o.Results)
		o.Results = 0
	}
	score := o.AvgScore * 1000
	if !(math.Abs(score) < schema.MaxValue) { // true for NaN as well
		r.complain("score %v is out of range; counted as 0", o.AvgScore)
		score = 0
	}
	if latency < 0 {
		r.complain("latency %v is negative; counted as 0", latency)
		latency = 0
	}
	return record.Call{
		Status: o.Status, Empty: empty, Partial: o.Partial, OffTopic: o.OffTopic,
		Results: int64(o.Results), Score: int64(score), Latency: latency,
	}
}

// survive, when deferred, keeps a panic in telemetry code from the caller.
func (r *Recorder) survive(what string) {
	switch p := recover().(type) {
	case nil:
	case runtime.Error:
		r.complain("panic in %s: %v", what, p)
	default:
		r.complain("panic in %s with a %T, whose value is withheld as it may hold query text", what, p)
	}
}

func (r *Recorder) complain(format string, args ...any) {
	if r.record.Complaints.Allow() {
		otel.Handle(fmt.Errorf("otelsearch: engine %q: %s", r.name, fmt.Sprintf(format, args...)))
	}
}
