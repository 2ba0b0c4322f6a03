package otelsearch

import (
	"net/http"
	"sync/atomic"

	"github.com/otelsearch/otelsearch/internal/callpath"
)

// NewTransport returns a transport that shows [Wrap] the HTTP answers that an
// adapter got. A call whose adapter turns a 429 into a plain error, or a
// challenge page into an empty answer, then has the right status, reason and wait.
//
// It only observes: requests, answers and errors pass unchanged, and no body is
// read. Requests must carry the context that Search was given. As in an
// [http.Client], a nil base stands for [http.DefaultTransport].
//
// Make it at start: it sees only calls that begin after the program's first
// transport was made. From then on, each wrapped call allocates once.
func NewTransport(base http.RoundTripper) http.RoundTripper {
	observing.Store(true)
	return &transport{base}
}

// observing tells Wrap that some client may have a transport. It cannot know which.
var observing atomic.Bool

type transport struct{ base http.RoundTripper }

func (t *transport) next() http.RoundTripper {
	if t.base == nil {
		return http.DefaultTransport
	}
	return t.base
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	return callpath.RoundTrip(t.next(), req)
}

// CloseIdleConnections keeps the method of that name on [http.Client] working.
func (t *transport) CloseIdleConnections() {
	if closer, ok := t.next().(interface{ CloseIdleConnections() }); ok {
		closer.CloseIdleConnections()
	}
}
