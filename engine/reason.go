package engine

// A Reason says why a call failed, where its [Status] does not.
type Reason uint8

// The reasons. Their numbers are part of the stored format.
const (
	ReasonNone       Reason = iota // the call did not fail, or nothing shows why
	ReasonAuth                     // the key or login is missing, wrong or expired
	ReasonQuota                    // an allowance for a day, a month or a plan is spent
	ReasonCaptcha                  // the engine demanded proof of a human
	ReasonBadRequest               // the engine rejected this query, and may answer others
	ReasonServer                   // the engine reported a fault of its own
	ReasonNetwork                  // the engine could not be reached, or the connection broke
	ReasonParse                    // the answer could not be read
	ReasonPanic                    // the adapter panicked
	ReasonLate                     // a fan-out or a chain went on without the answer; only release 2 stored it

	NumReasons = iota // for arrays indexed by Reason; it grows when one is added
)

var reasonNames = [NumReasons]string{"", "auth", "quota", "captcha", "bad_request", "server", "network", "parse", "panic", "late"}

// String returns the name that telemetry uses, such as "bad_request". It is
// empty for ReasonNone.
func (r Reason) String() string { return nameOf("Reason", r, reasonNames[:]) }

// MarshalText returns the same name as String.
func (r Reason) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (r *Reason) UnmarshalText(text []byte) error {
	return parseName("reason", r, reasonNames[:], text)
}

// Status returns the status of a call that failed for this reason, where
// nothing else gives one. It is [StatusOK] for ReasonNone.
func (r Reason) Status() Status {
	switch r {
	case ReasonNone:
		return StatusOK
	case ReasonQuota:
		return StatusRateLimited
	case ReasonCaptcha:
		return StatusBlocked
	case ReasonLate:
		return StatusTimeout
	default:
		return StatusError
	}
}

// WithReason returns err with a reason attached, for an adapter that knows why
// its call failed:
//
//	return nil, engine.WithReason(err, engine.ReasonBadRequest)
//
// The result wraps err and has the same text. It is nil if err is nil.
func WithReason(err error, reason Reason) error {
	if err == nil || reason == ReasonNone {
		return err
	}
	return &reasonError{err, reason}
}

type reasonError struct {
	err    error
	reason Reason
}

func (e *reasonError) Error() string        { return e.err.Error() }
func (e *reasonError) Unwrap() error        { return e.err }
func (e *reasonError) Is(target error) bool { return e.reason.Status().matches(target) }
