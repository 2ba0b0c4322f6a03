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
	ReasonLate                     // a fan-out went on without the answer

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
