package overload

import (
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/otelsearch/otelsearch/overload/internal/admission"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

// A body counts a request's body against its route's limits as it is read.
type body struct {
	io.ReadCloser
	guard    *Guard
	settings *Settings
	route    task.Route

	mu       sync.Mutex // a handler may read on one goroutine and answer on another
	counted  int64
	released bool
	refused  *admission.Refusal // the first limit it broke
}

// admitRequest is admit for a request. The caller must release the body, if any.
func (g *Guard) admitRequest(s *Settings, route task.Route, r *http.Request) (*body, *admission.Refusal) {
	if r.Body == nil || r.Body == http.NoBody {
		return nil, g.admit(r.Context(), s, route)
	}
	b := &body{ReadCloser: r.Body, guard: g, settings: s, route: route}
	if b.refused = g.routes[route].bodies.Admit(r.ContentLength, s.bodyLimits(route)); b.refused == nil {
		b.refused = g.admit(r.Context(), s, route)
	}
	return b, b.refused
}

func (b *body) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.released = true
	b.guard.routes[b.route].bodies.Release(b.counted)
}

func (b *body) Read(p []byte) (int, error) {
	if err := b.failure(); err != nil {
		return 0, err
	}
	n, err := b.ReadCloser.Read(p)
	b.count(int64(n))
	if err := b.failure(); err != nil {
		return 0, err
	}
	return n, err
}

func (b *body) count(n int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if n == 0 || b.refused != nil || b.released {
		return
	}
	b.refused = b.guard.routes[b.route].bodies.Add(n, b.counted+n, b.settings.bodyLimits(b.route))
	if b.refused == nil {
		b.counted += n
	}
	b.guard.refuses(b.settings, b.route, b.refused)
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
