package overload

import (
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/otelsearch/otelsearch/internal/units"
)

// A body counts a request's body against its route's limits: at once if its
// length is declared, and otherwise as it is read.
type body struct {
	io.ReadCloser
	guard    *Guard
	settings *Settings
	route    route

	mu       sync.Mutex // a handler may read on one goroutine and answer on another
	read     int64
	reserved int64
	released bool
	refused  *refusal // the first limit it broke
}

// admitRequest is admit for a request. The caller must release the body, if any.
func (g *Guard) admitRequest(s *Settings, rt route, r *http.Request) (*body, *refusal) {
	if r.Body == nil || r.Body == http.NoBody {
		return nil, g.admit(s, rt)
	}
	b := &body{ReadCloser: r.Body, guard: g, settings: s, route: rt}
	if b.refused = b.reserve(r.ContentLength); b.refused == nil {
		b.refused = g.admit(s, rt)
	}
	return b, b.refused
}

// reserve grows the body's part of the bytes in flight to size.
func (b *body) reserve(size int64) *refusal {
	if size <= b.reserved || b.released {
		return nil
	}
	limits, inFlight := b.settings.limits(b.route), &b.guard.gates[b.route].inFlight
	if largest := min(limits.BodyBytes, limits.InFlightBytes); size > largest {
		return &refusal{bodyLimit, units.Bytes(size), units.Bytes(largest)}
	}
	for {
		before := inFlight.Load()
		after := before + size - b.reserved
		if after > limits.InFlightBytes {
			return &refusal{inFlightLimit, units.Bytes(after), units.Bytes(limits.InFlightBytes)}
		}
		if inFlight.CompareAndSwap(before, after) {
			b.reserved = size
			return nil
		}
	}
}

func (b *body) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.released = true
	b.guard.gates[b.route].inFlight.Add(-b.reserved)
}

func (b *body) Read(p []byte) (int, error) {
	if err := b.failure(); err != nil {
		return 0, err
	}
	n, err := b.ReadCloser.Read(p)
	b.count(n)
	if err := b.failure(); err != nil {
		return 0, err
	}
	return n, err
}

func (b *body) count(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refused == nil {
		b.read += int64(n)
		b.refused = b.reserve(b.read)
		b.guard.refuses(b.settings, b.route, b.refused)
	}
}

// failure returns the error that ends the body early, if there is one.
func (b *body) failure() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refused == nil || b.settings.Mode != Enforced {
		return nil
	}
	return fmt.Errorf("reading the request body: %w", b.refused)
}
