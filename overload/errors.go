package overload

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/otelsearch/otelsearch/engine"
)

// A breach is a reading that has reached its bound, both written for people.
type breach struct{ what, reading, bound string }

func (b breach) String() string { return b.what + " exceeded [" + b.reading + " >= " + b.bound + "]" }

// A refusal is the error of work that was not admitted.
type refusal struct {
	limit          limit
	reading, bound string
}

func (r *refusal) Error() string {
	return "rejected by admission control: " + breach{limitNames[r.limit].text, r.reading, r.bound}.String()
}

func (r *refusal) Unwrap() error { return engine.ErrRefused }

// A cancellation is the cause with which a task's context is cancelled.
type cancellation struct {
	breaches []breach
	enforced bool
}

func (c *cancellation) Error() string {
	texts := make([]string, len(c.breaches))
	for i, b := range c.breaches {
		texts[i] = b.String()
	}
	return strings.Join(texts, ", ")
}

func (c *cancellation) Unwrap() error { return engine.ErrShed }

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

// WriteError answers a request that failed because a Guard cancelled or refused
// an engine call, as [Guard.Handler] answers for a whole request: with status 429,
// Retry-After, and OpenSearch's task_cancelled_exception or
// rejected_execution_exception. It looks through wrapped and joined errors. For
// any other error, or nil, it writes nothing and returns false.
func WriteError(w http.ResponseWriter, err error) bool {
	body := errorBody{Status: http.StatusTooManyRequests}
	var cause errorCause
	if c, ok := errors.AsType[*cancellation](err); ok {
		cause = errorCause{Type: "task_cancelled_exception", Reason: "cancelled task with reason: " + c.Error()}
	} else if r, ok := errors.AsType[*refusal](err); ok {
		cause = errorCause{"rejected_execution_exception", r.Error(), limitNames[r.limit].key, r.reading, r.bound}
		if r.limit == bodyLimit {
			body.Status = http.StatusRequestEntityTooLarge
		}
	} else {
		return false
	}
	body.Error.RootCause[0], body.Error.errorCause = cause, cause

	// These may have been set for the answer that this one replaces.
	for _, name := range []string{"Cache-Control", "Content-Disposition", "Content-Length", "Etag", "Expires", "Last-Modified"} {
		delete(w.Header(), name)
	}
	if body.Status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, body.Status, &body)
	return true
}

func writeJSON[T any](w http.ResponseWriter, status int, body *T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // keeps ">=" legible
	_ = encoder.Encode(body)     // fails only if the client has gone
}
