package callpath

import (
	"errors"
	"reflect"
	"slices"

	"github.com/otelsearch/otelsearch/engine"
)

// reports collects the reports on the wrapped calls that a user's decorator makes.
// It may make any number of those, at once too, and some may outlive it.
type reports struct {
	answer    Report    // the fullest good answer or, failing that, the last failure inside an answer
	answered  bool      // some call returned no error
	failures  []failure // the calls that returned an error, the latest last
	concluded bool      // later reports are of no use
}

type failure struct {
	report Report
	err    error
}

// causes reports whether err is or wraps f's error. errors.Is alone would panic
// on a struct that holds an error which cannot be compared.
func (f *failure) causes(err error) bool {
	return reflect.ValueOf(f.err).Comparable() && errors.Is(err, f.err)
}

// Put delivers the report on a call that was made under c and returned err. It
// does nothing if c is nil, or if Wrap made c, since Wrap judges its engine for itself.
func (c *Call) Put(report *Report, err error) {
	if c == nil || c.reports == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch r := c.reports; {
	case r.concluded:
	case err != nil:
		// Where attempts fail with the same error value, the last one speaks for it.
		r.failures = slices.DeleteFunc(r.failures, func(f failure) bool { return f.causes(err) })
		r.failures = append(r.failures, failure{*report, err})
	case !r.succeeded(), report.Verdict.Status == engine.StatusOK && report.Outcome.Results > r.answer.Outcome.Results:
		r.answer, r.answered = *report, true
	}
}

func (r *reports) succeeded() bool { return r.answered && r.answer.Verdict.Status == engine.StatusOK }

// conclude returns the report on a decorator's call that returned err.
func (c *Call) conclude(err error) Report {
	r := c.reports
	c.mu.Lock()
	r.concluded = true // so r no longer changes
	c.mu.Unlock()

	if err == nil {
		return r.answer
	}
	refused := Refused(c, err)
	if report, ok := r.wrappedBy(err, refused); ok {
		return report
	}
	if refused {
		return Refusal()
	}
	if v, ended := VerdictOfContext(c); ended {
		return Report{Verdict: v}
	}
	own := engine.Judge(err)
	if r.succeeded() || own != (engine.Verdict{Status: engine.StatusError}) {
		return Report{Verdict: own} // the error is the decorator's own
	}
	// The decorator put a failure in its own words.
	if n := len(r.failures); n > 0 {
		return r.failures[n-1].report
	}
	report := r.answer
	report.Verdict = report.Verdict.Or(own)
	return report
}

// wrappedBy returns the report on the call whose error err is or wraps. Of
// several, it prefers the latest that is more than a plain error.
func (r *reports) wrappedBy(err error, refused bool) (report Report, found bool) {
	for i := range r.failures {
		f := &r.failures[i]
		if f.report.Refused == refused && f.causes(err) &&
			(!found || report.Verdict.Status == engine.StatusError || f.report.Verdict.Status != engine.StatusError) {
			report, found = f.report, true
		}
	}
	return report, found
}
