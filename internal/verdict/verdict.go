// Package verdict hands the verdict that otelsearch.Wrap reached on a call to
// the code that made the call, although Wrap returns only what the engine did.
//
// Between this module's own decorators the verdict is a third return value,
// which costs nothing. Past anyone else's it travels in the context, in an [Inbox].
package verdict

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/shed"
)

// An Engine is one of this module's decorators.
type Engine[Q, R any] interface {
	// SearchWithVerdict is Search, and also returns the verdict on the call.
	SearchWithVerdict(ctx context.Context, query Q) (R, engine.Verdict, error)

	// Recorded reports the name and provider under which calls are counted, if it knows.
	Recorded() (name string, meters metric.MeterProvider, ok bool)
}

// Search calls e, and also returns the verdict on the call: that of Wrap if e
// is or calls a wrapped engine, and otherwise what ctx and the error show. The
// verdict can be a failure although the error is nil. That on a refused call is
// [engine.StatusShed].
func Search[Q, R any](ctx context.Context, e engine.Engine[Q, R], query Q) (R, engine.Verdict, error) {
	if ours, ok := e.(Engine[Q, R]); ok {
		return ours.SearchWithVerdict(ctx, query)
	}
	inbox := newInbox(ctx)
	result, err := e.Search(inbox, query)
	v := inbox.verdict(err)
	if outer := inboxOf(ctx); outer != nil && !Refused(ctx, err) {
		outer.Put(v, err)
	}
	return result, v, err
}

// Recorded reports the name and provider under which calls to e are counted. It
// sees through this module's decorators, and no others.
func Recorded[Q, R any](e engine.Engine[Q, R]) (name string, meters metric.MeterProvider, ok bool) {
	if ours, ok := e.(Engine[Q, R]); ok {
		return ours.Recorded()
	}
	return "", nil, false
}

// Refused reports whether a call under ctx that returned err never reached an engine.
func Refused(ctx context.Context, err error) bool {
	if !engine.IsRefusal(err) {
		return false
	}
	// net/http returns its context's cause, which may be the refusal of a sibling.
	cause := context.Cause(ctx)
	return !errors.Is(cause, engine.ErrRefused) || !errors.Is(err, cause)
}

// OfContext returns the verdict on a call that returned err, if ctx has ended
// and so decides it. The error is then not to be trusted: a client may return
// one of its own, or the context's cause, which may be a sibling engine's 429.
//
// An answer still counts after its context has ended, unless it came too late
// for a fan-out.
func OfContext(ctx context.Context, err error) (v engine.Verdict, decided bool) {
	ended := ctx.Err()
	switch {
	case ended == nil:
		return v, false
	case context.Cause(ctx) == engine.ErrLate: //nolint:errorlint // wrapped, it is a sibling's error
		return engine.Verdict{Status: engine.StatusTimeout, Reason: engine.ReasonLate}, true
	case err == nil:
		return v, false
	case shed.Ended(ctx):
		return engine.Verdict{Status: engine.StatusShed}, true
	}
	return engine.Judge(ended), true
}
