package overload

import (
	"net/http"

	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/overload/internal/admission"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

// A HandlerOption configures one [Guard.Handler].
type HandlerOption func(*handler)

// ForIndexing marks a bulk indexing route. It is admitted under
// [Settings.Indexing], and never cancelled, which could leave a write half done.
func ForIndexing() HandlerOption {
	return func(h *handler) { h.route = task.Indexing }
}

// WithErrorHandler has answer write the answer to a refused or cancelled request,
// in place of OpenSearch's JSON. Use it for pages that people read. Retry-After is
// already set, and [StatusCode] gives the status to send. Keep answer cheap: in a
// flood it runs for most requests.
func WithErrorHandler(answer func(w http.ResponseWriter, r *http.Request, err error)) HandlerOption {
	if answer == nil {
		panic("overload: the error handler is nil")
	}
	return func(h *handler) {
		h.fail = func(w http.ResponseWriter, r *http.Request, err error) {
			resetHeader(w.Header(), StatusCode(err))
			answer(w, r, err)
		}
	}
}

// Handler returns a handler that admits, tracks and may cancel requests to next.
//
// A refused request gets status 429, or 413 if its body could never fit. A
// cancelled one gets 429 in place of whatever next goes on to write; see
// [WriteError]. If its answer had begun, the connection is aborted when next
// returns, so that the client cannot take a part for the whole. Flushing and
// hijacking work as usual, and a hijacked request is never cancelled.
//
// Where two of g's handlers nest, the outer one admits. If g is nil, Handler
// returns next. It panics if next or an option is nil.
func (g *Guard) Handler(next http.Handler, opts ...HandlerOption) http.Handler {
	if arg.IsNil(next) {
		panic("overload: the handler is nil")
	}
	h := &handler{guard: g, next: next, fail: func(w http.ResponseWriter, _ *http.Request, err error) { WriteError(w, err) }}
	if err := arg.Apply(h, opts); err != nil {
		panic("overload: " + err.Error())
	}
	if g == nil {
		return next
	}
	return h
}

type handler struct {
	guard *Guard
	next  http.Handler
	route task.Route
	fail  func(http.ResponseWriter, *http.Request, error) // answers a refused or cancelled request
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g, ctx := h.guard, r.Context()
	s := g.settings.Load()
	if outer := g.tasks.Enclosing(ctx); outer != nil || s.Mode == Disabled {
		if outer != nil && h.route == task.Indexing {
			outer.Exempt.Store(true)
		}
		h.next.ServeHTTP(w, r)
		return
	}

	hasBody := r.Body != nil && r.Body != http.NoBody
	var refused *admission.Refusal
	if hasBody {
		refused = s.limits(h.route).checkBody(r.ContentLength, g.routes[h.route].inFlight.Load()+r.ContentLength)
	}
	if refused == nil {
		refused = g.admit(ctx, s, h.route)
	}
	if g.refuses(s, h.route, refused) {
		h.fail(w, r, refused)
		return
	}

	x := &exchange{ResponseWriter: w, handler: h, original: r, encoding: w.Header()["Content-Encoding"]}
	x.task.Route = h.route
	x.task.Exempt.Store(h.route == task.Indexing)
	g.tasks.Begin(ctx, &x.task)
	defer g.tasks.End(ctx, &x.task)

	x.request = *r.WithContext(x.task.Context())
	if hasBody {
		x.body = &body{ReadCloser: r.Body, guard: g, settings: s, route: h.route, stopped: refused != nil}
		x.request.Body = x.body
		defer x.body.release()
	}
	defer handBack(&x.request, r)
	h.next.ServeHTTP(x, &x.request)
	x.finish()
}

// handBack makes up for the handler having had a copy of the request.
func handBack(inner, outer *http.Request) {
	// Middleware such as otelhttp names the route from what a ServeMux matched.
	if inner.Pattern != outer.Pattern {
		outer.Pattern = inner.Pattern
	}
	// The server removes uploaded files only for the request that it made.
	if inner.MultipartForm != nil && inner.MultipartForm != outer.MultipartForm {
		_ = inner.MultipartForm.RemoveAll()
	}
}
