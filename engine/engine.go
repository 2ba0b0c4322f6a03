// Package engine is the vocabulary that the rest of otelsearch shares: what a
// search engine is, how a call to one can end, and how to tell from its error.
//
// It depends only on the standard library and x/text, so adapters can import it
// freely.
package engine

import (
	"context"
	"time"
)

// An Engine answers queries of type Q with results of type R.
//
// Search must be safe for concurrent use, and should return soon after ctx
// ends: that is how deadlines and backpressure stop it.
type Engine[Q, R any] interface {
	Search(ctx context.Context, query Q) (R, error)
}

// Func makes an Engine of a function or of a method with another name, as in
// engine.Func(index.SearchInContext).
func Func[Q, R any](f func(context.Context, Q) (R, error)) Engine[Q, R] {
	return searchFunc[Q, R](f)
}

type searchFunc[Q, R any] func(context.Context, Q) (R, error)

func (f searchFunc[Q, R]) Search(ctx context.Context, query Q) (R, error) { return f(ctx, query) }

// A Status is how a call ended.
type Status uint8

// The statuses. Their numbers are part of the stored format.
const (
	StatusOK          Status = iota // the engine answered, perhaps with nothing
	StatusRateLimited               // the engine asked for fewer calls
	StatusBlocked                   // the engine denied access, or demanded a CAPTCHA
	StatusError                     // any other failure
	StatusTimeout                   // a deadline passed
	StatusCanceled                  // the caller gave up
	StatusShed                      // our own backpressure ended the call
)

var statusNames = [...]string{"ok", "rate_limited", "blocked", "error", "timeout", "canceled", "shed"}

// String returns the name that telemetry uses, such as "rate_limited".
func (s Status) String() string { return nameOf("Status", s, statusNames[:]) }

// MarshalText returns the same name as String.
func (s Status) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (s *Status) UnmarshalText(text []byte) error {
	return parseName("status", s, statusNames[:], text)
}

// An Outcome is what one call produced.
type Outcome struct {
	Status   Status
	Results  int     // how many results came back
	AvgScore float64 // their mean score, on the engine's own scale
	Partial  bool    // some shards or sources failed
	OffTopic bool    // results came back, but they do not relate to the query

	Reason     Reason        // why the call failed, if it did; it implies a Status where none is set
	RetryAfter time.Duration // how long the engine asked us to wait; zero if it did not

	// Credits is what the call really cost, if the answer says. It replaces the
	// estimate in the call's [Charge]. Zero keeps the estimate; see [Free].
	Credits int64
}

// Free is the [Outcome.Credits] of an answer that the provider does not bill.
const Free = -1

// A Charge is what one call takes from a provider's plan.
type Charge struct {
	Account  string // whose key pays; "" for the engine's own name
	Requests int    // against rates; 0 for 1
	Credits  int64  // against quotas; 0 for 1
}
