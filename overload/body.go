package overload

import (
	"fmt"
	"io"
	"sync"

	"github.com/otelsearch/otelsearch/internal/units"
	"github.com/otelsearch/otelsearch/overload/internal/admission"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

// checkBody returns why a body of this size does not fit, or nil. inFlight is the
// bytes of all of the route's bodies, this one included.
func (l *Limits) checkBody(size, inFlight int64) *admission.Refusal {
	if largest := min(l.BodyBytes, l.InFlightBytes); size > largest {
		return &admission.Refusal{Limit: admission.RequestSize, Reading: units.Bytes(size), Threshold: units.Bytes(largest)}
	}
	if size > 0 && inFlight > l.InFlightBytes {
		return &admission.Refusal{Limit: admission.InFlightBytes, Reading: units.Bytes(inFlight), Threshold: units.Bytes(l.InFlightBytes)}
	}
	return nil
}

// A body counts a request's body against its route's limits as it is read. A declared
// length takes no memory, so it reserves nothing.
type body struct {
	io.ReadCloser
	guard    *Guard
	settings *Settings
	route    task.Route

	mu      sync.Mutex // a handler may read on one goroutine and answer on another
	counted int64
	stopped bool  // nothing more is counted: the request has ended, or has met a refusal
	err     error // ends the body early
}

func (b *body) Read(p []byte) (int, error) {
	if err := b.failure(); err != nil {
		return 0, err
	}
	n, err := b.ReadCloser.Read(p)
	if err := b.count(int64(n)); err != nil {
		return 0, err
	}
	return n, err
}

// failure returns the error that has ended the body, if any.
func (b *body) failure() error { return b.count(0) }

// count adds n bytes if they fit, and returns the body's failure.
func (b *body) count(n int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	inFlight := &b.guard.routes[b.route].inFlight
	for n > 0 && !b.stopped {
		before := inFlight.Load()
		r := b.settings.limits(b.route).checkBody(b.counted+n, before+n)
		if r == nil && inFlight.CompareAndSwap(before, before+n) {
			b.counted += n
			break
		}
		b.stopped = r != nil
		if b.guard.refuses(b.settings, b.route, r) {
			b.err = fmt.Errorf("reading the request body: %w", r)
		}
	}
	return b.err
}

func (b *body) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopped = true
	b.guard.routes[b.route].inFlight.Add(-b.counted)
}
