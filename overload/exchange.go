package overload

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/otelsearch/otelsearch/overload/internal/task"
)

// An exchange is a request's task and its ResponseWriter. It buffers nothing: the
// first write decides whether the handler's answer or the guard's error is sent.
//
// It is written out, and not made with a library such as httpsnoop, so that a request
// takes one allocation for both.
type exchange struct {
	http.ResponseWriter
	handler  *handler
	original *http.Request // the server's
	task     task.Task
	request  http.Request // the handler's; held here to save an allocation
	body     *body
	encoding []string // as set by middleware outside, which will encode our answer too

	begun    bool
	replaced error // why the handler's answer is dropped
}

// failure returns the error with which the Guard ended the request, if it did.
func (x *exchange) failure() error {
	if c := x.task.Cancellation(); c != nil && c.Enforced {
		return c.Cause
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

func (x *exchange) finish() {
	cutShort := x.begun && x.replaced == nil && x.failure() != nil && !x.task.Exempt.Load()
	// Only a server knows to recover from this panic.
	if cutShort && x.original.Context().Value(http.ServerContextKey) != nil {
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
		x.task.Exempt.Store(true)
	}
	return conn, rw, err
}

// Unwrap serves [http.ResponseController].
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }
