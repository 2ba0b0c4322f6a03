package otelsearch

import (
	"cmp"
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
	if latency < 0 {
		r.complain("latency %v is negative; counted as 0", latency)
	}
	counts := record.Call{Latency: max(latency, 0)}
	r.fill(&counts, &outcome)
	r.record.Add(ctx, &counts)
}

// fill brings an outcome into range. It works in place because copying these
// small structs costs as much as counting the call.
func (r *Recorder) fill(counts *record.Call, o *engine.Outcome) {
	counts.Partial, counts.OffTopic = o.Partial, o.OffTopic
	if o.Status == engine.StatusOK && o.Reason == engine.ReasonNone {
		counts.Empty = o.Results == 0
	} else {
		counts.Status, counts.Reason = r.failure(o.Status, o.Reason)
	}
	if o.Results >= 0 && o.Results <= math.MaxInt32 {
		counts.Results = int64(o.Results)
	} else {
		r.complain("result count %d is out of range; counted as 0", o.Results)
	}
	if o.Credits < engine.Free || o.Credits > maxCredits {
		r.complain("a cost of %d credits is out of range; left out", o.Credits)
		o.Credits = 0
	}
	counts.Credits = max(o.Credits, 0)
	if score := o.AvgScore * 1000; math.Abs(score) < schema.MaxValue { // false for NaN
		counts.Score = int64(score)
	} else {
		r.complain("score %v is out of range; counted as 0", o.AvgScore)
	}
}

// failure brings a status and a reason into range, and into agreement.
func (r *Recorder) failure(status engine.Status, reason engine.Reason) (engine.Status, engine.Reason) {
	status = cmp.Or(status, reason.Status())
	if status > engine.StatusShed {
		r.complain("status %d does not exist; counted as an error", uint8(status))
		status = engine.StatusError
	}
	if reason >= engine.NumReasons {
		r.complain("reason %d does not exist; left out", uint8(reason))
		reason = engine.ReasonNone
	}
	if status == engine.StatusCanceled || status == engine.StatusShed {
		reason = engine.ReasonNone // the engine did not fail
	}
	return status, reason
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

// complain reports a fault. It waits a moment, so that a program about to exit
// still hears of it, but a slow or broken handler cannot hold up the search.
func (r *Recorder) complain(format string, args ...any) {
	if !r.record.MayComplain() {
		return
	}
	err, done := fmt.Errorf("otelsearch: engine %q: %s", r.name, fmt.Sprintf(format, args...)), make(chan struct{})
	go func() {
		defer close(done)
		defer func() { _ = recover() }()
		otel.Handle(err)
	}()
	select {
	case <-done:
	case <-time.After(5 * time.Millisecond):
	}
}
