package verdict

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/otelsearch/otelsearch/engine"
)

// An Inbox is a context that collects the verdicts on the wrapped calls made
// under it. A decorator may make any number of those, at once too, and some may
// outlive it.
type Inbox struct {
	context.Context

	mu        sync.Mutex
	succeeded bool           // some call did
	described engine.Verdict // the last failure that came without an error
	failures  []failure      // the latest last
	read      bool           // later verdicts are of no use
}

type failure struct {
	verdict engine.Verdict
	err     error
}

// causes reports whether err is or wraps f's error. errors.Is alone would panic
// on a struct that holds an error which cannot be compared.
func (f failure) causes(err error) bool {
	return reflect.ValueOf(f.err).Comparable() && errors.Is(err, f.err)
}

type inboxKey struct{}

var inUse atomic.Bool

// InboxesInUse reports whether the program has ever made an Inbox. If not, a
// call need not search its context for one.
func InboxesInUse() bool { return inUse.Load() }

func newInbox(ctx context.Context) *Inbox {
	if !inUse.Load() { // a store on every call would contend
		inUse.Store(true)
	}
	return &Inbox{Context: ctx}
}

// Value implements [context.Context].
func (in *Inbox) Value(key any) any {
	if key == (inboxKey{}) {
		return in
	}
	return in.Context.Value(key)
}

func inboxOf(ctx context.Context) *Inbox {
	in, _ := ctx.Value(inboxKey{}).(*Inbox)
	return in
}

// Claim returns the inbox that awaits the verdict on a call under ctx, or nil.
// It also returns the context for the engine, in which the inbox is hidden from
// any wrapped engines that it calls in turn.
func Claim(ctx context.Context) (context.Context, *Inbox) {
	in := inboxOf(ctx)
	if in != nil {
		ctx = context.WithValue(ctx, inboxKey{}, nil)
	}
	return ctx, in
}

// Put delivers the verdict on a call that reached its engine and returned err.
func (in *Inbox) Put(v engine.Verdict, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.read:
	case err != nil:
		// Where attempts fail with the same error value, the last one speaks for it.
		in.failures = slices.DeleteFunc(in.failures, func(f failure) bool { return f.causes(err) })
		in.failures = append(in.failures, failure{v, err})
	case v.Status == engine.StatusOK:
		in.succeeded = true
	default:
		in.described = v
	}
}

// verdict returns the verdict on a decorator's call that returned err.
func (in *Inbox) verdict(err error) engine.Verdict {
	in.mu.Lock()
	in.read = true // so the fields no longer change
	in.mu.Unlock()

	if Refused(in, err) {
		return engine.Verdict{Status: engine.StatusShed}
	}
	if v, ok := in.wrappedBy(err); ok {
		return v
	}
	if v, decided := OfContext(in, err); decided {
		return v
	}
	own := engine.Judge(err)
	switch {
	case in.succeeded: // the answer may be that call's, and any error is the decorator's own
		return own
	case err == nil:
		return in.described
	case own != engine.Verdict{Status: engine.StatusError}:
		return own
	case len(in.failures) > 0: // the decorator put the failure in its own words
		return in.failures[len(in.failures)-1].verdict
	}
	return in.described.Or(own)
}

// wrappedBy returns the verdict on the call whose error err is or wraps. Of
// several, it prefers the latest that is more than a plain error.
func (in *Inbox) wrappedBy(err error) (v engine.Verdict, found bool) {
	for _, f := range in.failures {
		if f.causes(err) && (!found || v.Status == engine.StatusError || f.verdict.Status != engine.StatusError) {
			v, found = f.verdict, true
		}
	}
	return v, found
}
