package callpath

import (
	"context"
	"net/http"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// requests is what the HTTP transport has seen of one call. A call may make
// several requests, one after another or at once.
type requests struct {
	last       engine.Verdict // on the request that speaks for the call
	deadline   time.Time      // of that request, which also covers reading its body
	failures   int
	byDelivery [Unsent + 1]int // a request in flight counts as Delivered
}

// RoundTrip sends req through next. If req belongs to a wrapped call, it notes
// how the request ended. It reads no body.
func RoundTrip(next http.RoundTripper, req *http.Request) (*http.Response, error) {
	c, _ := From(req.Context())
	for c != nil && c.reports != nil { // on to the Call that Wrap made
		c, _ = From(c.Context)
	}
	if c == nil {
		return next.RoundTrip(req)
	}
	c.mu.Lock()
	failuresBefore := c.requests.failures
	if req.Response == nil { // a redirect's next request takes the place of the one before
		c.requests.byDelivery[Delivered]++
	}
	c.mu.Unlock()

	resp, err := next.RoundTrip(req)
	v := judgeRoundTrip(req.Context(), resp, err)

	c.mu.Lock()
	defer c.mu.Unlock()
	r := &c.requests
	r.byDelivery[Delivered]--
	r.byDelivery[DeliveryOf(v, err)]++
	switch {
	case v.Status == engine.StatusCanceled, v.Status == engine.StatusShed:
		return resp, err // a request that the adapter cancelled says nothing of the engine
	case v.Status != engine.StatusOK:
		r.failures++
	case r.failures != failuresBefore:
		// A success clears only the failures from before it began, as when an adapter
		// renews its token and asks again.
		return resp, err
	}
	r.last = v
	r.deadline, _ = req.Context().Deadline()
	return resp, err
}

func judgeRoundTrip(ctx context.Context, resp *http.Response, err error) engine.Verdict {
	if err == nil && resp != nil {
		v := engine.Judge(engine.CheckResponse(&http.Response{StatusCode: resp.StatusCode, Header: resp.Header}))
		v.HTTPStatus = resp.StatusCode
		return v
	}
	// http.Client.Timeout may end a request just before it ends the request's context.
	if deadline, _ := ctx.Deadline(); passed(deadline) {
		return engine.Verdict{Status: engine.StatusTimeout}
	}
	if ended := ctx.Err(); ended != nil {
		return engine.Judge(ended) // err may be the context's cause
	}
	return engine.Judge(err).Or(engine.Verdict{Status: engine.StatusError, Reason: engine.ReasonNetwork})
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && time.Until(deadline) <= 0 }

// Explain completes the report on a call with what its HTTP requests showed.
// empty says that the adapter returned no error and no results.
func (c *Call) Explain(report *Report, empty bool) {
	c.mu.Lock()
	r := c.requests
	c.mu.Unlock()
	if r == (requests{}) {
		return
	}
	report.Verdict = r.explain(report.Verdict, empty)
	switch {
	case r.byDelivery[Delivered] > 0:
		report.Delivery = Delivered
	case r.byDelivery[Rejected] > 0:
		report.Delivery = Rejected
	case report.Verdict.Status != engine.StatusOK:
		report.Delivery = Unsent
	}
}

func (r *requests) explain(v engine.Verdict, empty bool) engine.Verdict {
	seen := r.last
	if v.Status == engine.StatusOK {
		// An adapter may rightly take a 404, a 400 or a redirect to mean no results.
		excusable := seen.Status == engine.StatusError && (seen.Reason == engine.ReasonNone || seen.Reason == engine.ReasonBadRequest)
		if empty && !excusable {
			return seen
		}
		return engine.Verdict{HTTPStatus: seen.HTTPStatus}
	}
	// An adapter that does not check the status fails on the body of the error page.
	vague := v.Status == engine.StatusError && v.HTTPStatus == 0 &&
		(v.Reason == engine.ReasonNone || v.Reason == engine.ReasonParse || v.Reason == engine.ReasonNetwork)
	switch {
	case vague && seen.Status != engine.StatusOK:
		return seen.Or(v)
	case vague && passed(r.deadline): // the time ran out while the body was being read
		return engine.Verdict{Status: engine.StatusTimeout, HTTPStatus: seen.HTTPStatus}
	}
	return v.Or(seen)
}
