package overload

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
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

	// Of the last read:
	filledLimiter bool // it came from an http.MaxBytesReader, and got all that it asked for
	ended         bool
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
	b.count(int64(n), n > 0 && n == len(p) && calledByMaxBytesReader(), err != nil)
	if err := b.failure(); err != nil {
		return 0, err
	}
	return n, err
}

func (b *body) count(n int64, filledLimiter, ended bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.filledLimiter, b.ended = filledLimiter, ended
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

// relayOverflow tells the server behind w if the handler's [http.MaxBytesReader] has
// overflowed, so that it closes the connection. Status is that of the answer.
//
// MaxBytesReader does so itself, but through an unexported method that no wrapper of
// a ResponseWriter can have. So an overflow is told from its traces: the reader
// asks for one byte beyond its limit, gets it, and never reads again. Where that
// byte ended the body, only the status tells it from a body that just fitted.
func (b *body) relayOverflow(w http.ResponseWriter, status int) {
	b.mu.Lock()
	overflowed := b.filledLimiter && (!b.ended || status >= http.StatusBadRequest)
	b.mu.Unlock()
	if overflowed {
		_, _ = io.ReadAll(http.MaxBytesReader(w, io.NopCloser(strings.NewReader("x")), 0))
	}
}

func calledByMaxBytesReader() bool {
	var callers [6]uintptr // other middleware may have wrapped the body in between
	for _, pc := range callers[:runtime.Callers(3, callers[:])] {
		if runtime.FuncForPC(pc-1).Name() == "net/http.(*maxBytesReader).Read" {
			return true
		}
	}
	return false
}
