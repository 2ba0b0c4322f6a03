package engine

import (
	"cmp"
	"time"
)

// A Verdict is the one decision on how a call ended. Stats, retries, the gate
// and the fan-out all act on it.
type Verdict struct {
	Status     Status
	Reason     Reason
	HTTPStatus int           // zero if there was no HTTP answer
	RetryAfter time.Duration // how long the engine asked us to wait; zero if it did not
}

// Or returns v with what it leaves open taken from w. It keeps v's status, and
// takes w's reason only if that explains it.
func (v Verdict) Or(w Verdict) Verdict {
	v.Status = cmp.Or(v.Status, v.Reason.Status(), w.Status)
	// A bad key stays a bad key for those who count it as blocked.
	if v.Status == w.Status || v.Status == StatusBlocked && w.Reason == ReasonAuth {
		v.Reason = cmp.Or(v.Reason, w.Reason)
	}
	v.HTTPStatus = cmp.Or(v.HTTPStatus, w.HTTPStatus)
	v.RetryAfter = cmp.Or(v.RetryAfter, w.RetryAfter)
	return v
}

// A Permit is a gate's leave for one call to go ahead.
type Permit interface {
	// Done reports how the call ended. It must be called exactly once. A call that
	// did not reach the engine after all is [StatusShed].
	Done(verdict Verdict, latency time.Duration)
}
