package overload

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// A HandlerOption configures one [Guard.Handler].
type HandlerOption func(*handler)

// ForIndexing marks a bulk indexing route. It is admitted under
// [Settings.Indexing], and never cancelled, which could leave a write half done.
func ForIndexing() HandlerOption {
	return func(h *handler) { h.route = indexingRoute }
}

// WithErrorHandler has answer write the answer to a refused or cancelled request,
// in place of OpenSearch's JSON. Use it for pages that people read. Retry-After is
// already set, and [StatusCode] gives the status to send. Keep answer cheap: in a
// flood it runs for most requests.
func WithErrorHandler(answer func(w http.ResponseWriter, r *http.Request, err error)) HandlerOption {
	if answer == nil {
		panic("overload: the error handler is nil")
	}
	return func(h *handler) { h.errorHandler = answer }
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
// returns next.
func (g *Guard) Handler(next http.Handler, opts ...HandlerOption) http.Handler {
	if g == nil {
		return next
	}
	h := &handler{guard: g, next: next}
	for _, opt := range opts {
		opt(h)
	}
	return h
}

type handler struct {
	guard *Guard
	next  http.Handler
	route route

	errorHandler func(http.ResponseWriter, *http.Request, error) // nil for WriteError
}

// fail answers a request that the Guard has refused or cancelled.
func (h *handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	if h.errorHandler == nil {
		WriteError(w, err)
		return
	}
	resetHeader(w.Header(), StatusCode(err))
	h.errorHandler(w, r, err)
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g, ctx := h.guard, r.Context()
	s := g.settings.Load()
	if outer := g.enclosing(ctx); outer != nil || s.Mode == Disabled {
		if outer != nil && h.route == indexingRoute {
			outer.exempt.Store(true)
		}
		h.next.ServeHTTP(w, r)
		return
	}

	body, refused := g.admitRequest(s, h.route, r)
	if body != nil {
		defer body.release()
	}
	if g.refuses(s, h.route, refused) {
		h.fail(w, r, refused)
		return
	}

	x := &exchange{ResponseWriter: w, handler: h, original: r, body: body, encoding: w.Header()["Content-Encoding"]}
	x.task.exempt.Store(h.route == indexingRoute)
	g.begin(ctx, &x.task)
	defer g.end(ctx, &x.task)

	x.request = *r.WithContext(&x.task.ctx)
	if body != nil {
		x.request.Body = body
	}
	defer handBack(&x.request, r)
	h.next.ServeHTTP(x, &x.request)
	x.finish(r)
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

// An exchange is a request's task and the writer of its answer. It holds back
// nothing: the first write decides whether the handler's answer or ours is sent.
type exchange struct {
	http.ResponseWriter
	handler  *handler
	original *http.Request
	task     task
	request  http.Request // the handler's; held here to save an allocation
	body     *body
	encoding []string // as set by middleware outside, which will encode our answer too

	begun    bool
	replaced error // why the handler's answer is dropped
}

// failure returns the error with which the Guard ended the request, if it did.
func (x *exchange) failure() error {
	if c := x.task.verdict.Load(); c != nil && c.enforced {
		return c
	}
	if x.body != nil {
		return x.body.failure()
	}
	return nil
}

// begin commits to an answer. It returns an error if that is not the handler's.
func (x *exchange) begin() error {
	if !x.begun {
		x.begun = true
		if x.replaced = x.failure(); x.replaced != nil {
			x.Header()["Content-Encoding"] = x.encoding
			x.handler.fail(x.ResponseWriter, x.original, x.replaced)
		}
	}
	return x.replaced
}

func (x *exchange) finish(r *http.Request) {
	cutShort := x.begun && x.replaced == nil && x.failure() != nil && !x.task.exempt.Load()
	// Only a server knows to recover from this panic.
	if cutShort && r.Context().Value(http.ServerContextKey) != nil {
		x.Flush()
		panic(http.ErrAbortHandler)
	}
	_ = x.begin()
}

func (x *exchange) WriteHeader(code int) {
	interim := code < http.StatusOK && code != http.StatusSwitchingProtocols
	if interim && !x.begun || x.begin() == nil {
		x.ResponseWriter.WriteHeader(code)
	}
}

func (x *exchange) Write(p []byte) (int, error) {
	if x.begin() != nil {
		return len(p), nil // an error would make some handlers abort, and lose our answer
	}
	return x.ResponseWriter.Write(p)
}

func (x *exchange) WriteString(s string) (int, error) {
	if x.begin() != nil {
		return len(s), nil
	}
	return io.WriteString(x.ResponseWriter, s)
}

// ReadFrom keeps sendfile for an answer that has begun. One that has not can
// still be replaced while src is slow to give its first bytes.
func (x *exchange) ReadFrom(src io.Reader) (int64, error) {
	if x.begun && x.replaced == nil {
		return io.Copy(x.ResponseWriter, src)
	}
	return io.Copy(struct{ io.Writer }{x}, src)
}

// CloseNotify is deprecated, but frameworks such as Gin need it to stream.
func (x *exchange) CloseNotify() <-chan bool {
	if w, ok := x.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return w.CloseNotify()
	}
	return nil
}

func (x *exchange) Flush() { _ = x.FlushError() }

func (x *exchange) FlushError() error {
	_ = x.begin()
	return http.NewResponseController(x.ResponseWriter).Flush()
}

func (x *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(x.ResponseWriter).Hijack()
	if err == nil {
		x.begun = true
		x.task.exempt.Store(true)
	}
	return conn, rw, err
}

// Unwrap serves [http.ResponseController].
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }
