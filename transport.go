package otelsearch

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/otelsearch/otelsearch/engine"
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
	a, _ := req.Context().Value(answersKey{}).(*answers)
	if a == nil {
		return t.next().RoundTrip(req)
	}
	failuresBefore := a.failuresSoFar()
	resp, err := t.next().RoundTrip(req)
	switch {
	case err != nil:
		a.add(judgeRoundTrip(req.Context(), err), failuresBefore)
	case resp != nil:
		v := engine.Judge(engine.CheckResponse(resp))
		v.HTTPStatus = resp.StatusCode
		a.add(v, failuresBefore)
	}
	return resp, err
}

// CloseIdleConnections keeps the method of that name on [http.Client] working.
func (t *transport) CloseIdleConnections() {
	if closer, ok := t.next().(interface{ CloseIdleConnections() }); ok {
		closer.CloseIdleConnections()
	}
}

// judgeRoundTrip judges a request that got no answer.
func judgeRoundTrip(ctx context.Context, err error) engine.Verdict {
	if ended := ctx.Err(); ended != nil {
		return engine.Judge(ended) // err may be the context's cause
	}
	return engine.Judge(err).Or(engine.Verdict{Status: engine.StatusError, Reason: engine.ReasonNetwork})
}

// answers is the context of one call, in which transports note how its HTTP
// requests ended. A call may make several, one after another or at once.
type answers struct {
	context.Context

	mu       sync.Mutex
	last     engine.Verdict // on the request that speaks for the call
	failures int
}

type answersKey struct{}

func (a *answers) Value(key any) any {
	if key == (answersKey{}) {
		return a
	}
	return a.Context.Value(key)
}

func (a *answers) failuresSoFar() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.failures
}

// add notes how a request ended. A success clears only the failures from before
// it began, as when an adapter renews its token and asks again. A request that
// the adapter cancelled says nothing of the engine.
func (a *answers) add(v engine.Verdict, failuresBefore int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case v.Status == engine.StatusCanceled, v.Status == engine.StatusShed:
	case v.Status != engine.StatusOK:
		a.last = v
		a.failures++
	case a.failures == failuresBefore:
		a.last = v
	}
}

func (a *answers) verdict() engine.Verdict {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.last
}

// explainError completes v, the verdict on an adapter's error, with what HTTP showed.
func (a *answers) explainError(v engine.Verdict) engine.Verdict {
	seen := a.verdict()
	// An adapter that does not check the status fails on the body of the error page.
	vague := v.Status == engine.StatusError && v.HTTPStatus == 0 &&
		(v.Reason == engine.ReasonNone || v.Reason == engine.ReasonParse || v.Reason == engine.ReasonNetwork)
	switch {
	case v.Status == engine.StatusOK: // the user's judge has excused the error
		return v
	case vague && seen.Status != engine.StatusOK:
		return seen.Or(v)
	}
	return v.Or(seen)
}

// explainAnswer completes v, the verdict on an answer without an error, with
// what HTTP showed.
func (a *answers) explainAnswer(v engine.Verdict, empty bool) engine.Verdict {
	seen := a.verdict()
	// An adapter may rightly take a 404, a 400 or a redirect to mean no results.
	excusable := seen.Status == engine.StatusError && (seen.Reason == engine.ReasonNone || seen.Reason == engine.ReasonBadRequest)
	switch {
	case v.Status != engine.StatusOK:
		return a.explainError(v)
	case empty && !excusable:
		return seen
	}
	return engine.Verdict{HTTPStatus: seen.HTTPStatus}
}
