package fallback

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/flight"
	"github.com/otelsearch/otelsearch/internal/resend"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// An Answer is a chain's result, and how the chain came by it.
type Answer[R any] struct {
	Result R

	Engine   string // who answered, by the name given to otelsearch.Wrap, or as "engines[2]"
	Index    int    // its place in the chain, from 0; -1 if no engine answered
	Accepted bool   // false if Result is only the best of those that were not accepted

	Passed []Passed // every other engine that was asked, in the chain's order
}

// Passed is an engine whose answer the chain did not return.
type Passed struct {
	Engine string
	Index  int
	Why    Why

	// The verdict on the call. A late call has [engine.StatusTimeout] and
	// [engine.ReasonLate], whatever it is counted as in the end.
	Status engine.Status
	Reason engine.Reason

	// Refusal says why the call was never sent, and until when. It is nil if it was.
	Refusal *engine.RefusedError `json:",omitempty"`

	// Err is nil if the engine answered. It is left out of JSON, since an adapter's
	// error may quote a URL with a key.
	Err error `json:"-"`
}

// Why is the reason that an engine was passed over. Spans and metrics use the same words.
type Why string

// The reasons.
const (
	Refused    Why = "refused"    // the call was never sent
	Failed     Why = "failed"     // it failed, timed out or panicked
	Unaccepted Why = "unaccepted" // its answer was empty, or not accepted by WithAccept
	Late       Why = "late"       // another engine's answer came first
)

var columns = map[Why]schema.Column{
	Refused: schema.ChainRefused, Failed: schema.ChainFailed, Unaccepted: schema.ChainUnaccepted, Late: schema.ChainLate,
}

// A PanicError is the error of an engine that panicked. It has the panic's Value,
// which is nil after runtime.Goexit, and its Stack.
type PanicError = flight.PanicError

// conclude counts what the search made of each engine, and closes the losers' answers.
// The report is the winner's, or that on the first call that was sent.
func (s *search[Q, R]) conclude() (answer Answer[R], report callpath.Report, err error) {
	answer.Index, report = -1, callpath.Refusal()
	for _, c := range s.flight.Calls {
		if c == s.best {
			answer.Result, answer.Index, answer.Accepted = c.Keep(), c.Index, s.accepted
			answer.Engine, report = s.count(c, schema.ChainAnswered), c.Report
			continue
		}
		why, v := whyPassed(c), c.Report.Verdict
		answer.Passed = append(answer.Passed, Passed{s.count(c, columns[why]), c.Index, why, v.Status, v.Reason, c.Refusal(), c.Err})
		if s.best == nil && report.Refused {
			report = c.Report
		}
		c.Discard()
	}
	report.Chained = true
	if s.best != nil {
		return answer, report, nil
	}
	errs := make([]error, len(answer.Passed))
	for i, p := range answer.Passed {
		errs[i] = fmt.Errorf("%s: %w", p.Engine, p.Err)
	}
	if err = errors.Join(errs...); s.oneShot {
		err = fmt.Errorf("%w (no other engine was asked: %w)", err, resend.ErrOneShot)
	}
	return answer, report, err
}

func whyPassed[Q, R any](c *flight.Call[Q, R]) Why {
	switch {
	case c.Report.Refused:
		return Refused
	case c.Late(), c.Err == nil && c.Straggler: // it arrived just after the winner
		return Late
	case c.Err != nil:
		return Failed
	}
	return Unaccepted
}

// count adds one to a column of the call's engine, and returns the engine's name. It
// skips an engine that an inner chain has counted, and a call that the caller cancelled.
func (s *search[Q, R]) count(c *flight.Call[Q, R], column schema.Column) (name string) {
	r := cmp.Or(c.Report.Record, c.Engine.Record())
	if r == nil {
		return s.places[c.Index]
	}
	if !c.Report.Chained && c.Report.Verdict.Status != engine.StatusCanceled {
		r.Count(column)
	}
	return r.Name()
}
