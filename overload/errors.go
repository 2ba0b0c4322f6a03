package overload

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/overload/internal/admission"
)

// A cancelError is the cause with which a task's context is cancelled.
type cancelError struct{ reasons string }

func (e *cancelError) Error() string { return e.reasons }
func (e *cancelError) Unwrap() error { return engine.ErrShed }

// errorBody is OpenSearch's shape for an error.
type errorBody struct {
	Error struct {
		RootCause [1]errorCause `json:"root_cause"`
		errorCause
	} `json:"error"`
	Status int `json:"status"`
}

type errorCause struct {
	Type    string `json:"type"`
	Reason  string `json:"reason"`
	Limit   string `json:"limit,omitempty"`
	Reading string `json:"reading,omitempty"`
	Bound   string `json:"threshold,omitempty"`
}

// explain returns the answer to err. Its status is 0 if err is not a Guard's.
func explain(err error) (body errorBody) {
	cause := &body.Error.errorCause
	if c, ok := errors.AsType[*cancelError](err); ok {
		body.Status = http.StatusTooManyRequests
		*cause = errorCause{Type: "task_cancelled_exception", Reason: "cancelled task with reason: " + c.Error()}
	} else if r, ok := errors.AsType[*admission.Refusal](err); ok {
		body.Status = http.StatusTooManyRequests
		if r.Limit == admission.RequestSize {
			body.Status = http.StatusRequestEntityTooLarge
		}
		*cause = errorCause{"rejected_execution_exception", r.Error(), r.Limit.String(), r.Reading, r.Threshold}
	}
	body.Error.RootCause[0] = *cause
	return body
}

// StatusCode returns the HTTP status for an error that a Guard caused: 429, or
// 413 for a body that could never fit. It looks through wrapped and joined
// errors, such as a fan-out's. For any other error, or nil, it returns 0.
func StatusCode(err error) int { return explain(err).Status }

// WriteError answers a request that failed because a Guard cancelled or refused
// an engine call, as [Guard.Handler] answers for a whole request: with status 429,
// Retry-After, and OpenSearch's task_cancelled_exception or
// rejected_execution_exception.
//
// Where [StatusCode] is 0, it writes nothing and returns false. That includes a
// gate's refusal, which says that an engine is unavailable and not that this
// server is overloaded.
func WriteError(w http.ResponseWriter, err error) bool {
	body := explain(err)
	if body.Status == 0 {
		return false
	}
	resetHeader(w.Header(), body.Status)
	writeJSON(w, body.Status, body)
	return true
}

// resetHeader prepares h for an error, in place of the answer that it was set up for.
func resetHeader(h http.Header, status int) {
	for _, name := range []string{"Cache-Control", "Content-Disposition", "Content-Length", "Content-Type", "Etag", "Expires", "Last-Modified"} {
		delete(h, name)
	}
	if status == http.StatusTooManyRequests {
		h["Retry-After"] = []string{"1"}
	}
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header()["Content-Type"] = []string{"application/json"}
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // keeps ">=" legible
	_ = encoder.Encode(body)     // fails only if the client has gone
}
