package engine

import "time"

// A Cause says why a call was refused before it reached the engine.
type Cause uint8

// The causes. Their numbers are part of the stored format.
const (
	CauseOther     Cause = iota // a plain ErrRefused, as from the caller's own breaker
	CauseOverload               // this process is overloaded
	CauseSuspended              // the engine keeps failing or asked for a pause, and is being rested
	CauseSaturated              // the engine has as many calls in flight as it can answer in time
	CauseRate                   // the engine's declared rate leaves no turn before the deadline
	CauseQuota                  // the engine's declared quota is spent

	NumCauses = iota // for arrays indexed by Cause; it grows when one is added
)

var causeNames = [NumCauses]string{"other", "overload", "suspended", "saturated", "rate", "quota"}

// String returns the name that telemetry uses, such as "suspended".
func (c Cause) String() string { return nameOf("Cause", c, causeNames[:]) }

// MarshalText returns the same name as String.
func (c Cause) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (c *Cause) UnmarshalText(text []byte) error { return parseName("cause", c, causeNames[:], text) }

// A RefusedError is an [ErrRefused] that says why, and until when.
type RefusedError struct {
	Cause  Cause
	Reason Reason    // for a suspension, why the engine's calls were failing
	Until  time.Time // when a call may pass again; zero if unknown
}

func (e *RefusedError) Error() string {
	msg := ErrRefused.Error() + ": " + e.Cause.String()
	if e.Reason != ReasonNone {
		msg += " (" + e.Reason.String() + ")"
	}
	if !e.Until.IsZero() {
		msg += " until " + e.Until.UTC().Format(time.RFC3339)
	}
	return msg
}

// Unwrap returns [ErrRefused].
func (e *RefusedError) Unwrap() error { return ErrRefused }
