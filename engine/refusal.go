package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
)

// A Cause says why a call was refused before it reached the engine.
type Cause uint8

// The causes. Their numbers are part of the stored format.
const (
	CauseOther     Cause = iota // a plain ErrRefused, as from the caller's own breaker
	CauseOverload               // this process is overloaded
	CauseSuspended              // the engine keeps failing or asked for a pause, and is suspended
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

	// Account is set if the call's account is refused, and not its engine. It is the
	// name given to gate.WithLimits, or a hash of any other name.
	Account string `json:",omitzero"`

	// Operator is set if the suspension is an operator's, made with "enginestats suspend".
	Operator bool `json:",omitzero"`

	// Asked is set if the call is held back because a rate limit named a wait.
	Asked bool `json:",omitzero"`
}

func (e *RefusedError) Error() string {
	msg := ErrRefused.Error() + ": " + e.Cause.String()
	if e.Reason != ReasonNone {
		msg += " (" + e.Reason.String() + ")"
	}
	if e.Operator {
		msg += " by an operator"
	}
	if e.Account != "" {
		msg += " for account " + e.Account
	}
	if !e.Until.IsZero() {
		msg += " until " + e.Until.UTC().Format(time.RFC3339)
	}
	return msg
}

// Unwrap returns [ErrRefused].
func (e *RefusedError) Unwrap() error { return ErrRefused }

// IsRefusal reports whether err says that a call never reached an engine: it
// wraps [ErrRefused], and joins no real failure with it, as the error of a
// fallback may.
//
// The idiom fmt.Errorf("%w: %w", ErrRefused, why) is a refusal with its
// explanation, and not a join.
func IsRefusal(err error) bool {
	if !errors.Is(err, ErrRefused) {
		return false
	}
	switch wrapper := err.(type) { //nolint:errorlint // this walks the tree
	case interface{ Unwrap() error }:
		return is(err, ErrRefused) || IsRefusal(wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		parts := wrapper.Unwrap()
		return explainsRefusal(err, parts) || !slices.ContainsFunc(parts, isFailure)
	}
	return true
}

func explainsRefusal(err error, parts []error) bool {
	return len(parts) == 2 && IsRefusal(parts[0]) && parts[1] != nil &&
		strings.Contains(err.Error(), parts[0].Error()+": "+parts[1].Error())
}

// isFailure reports whether one part of a joined error shows that an engine was called.
func isFailure(part error) bool {
	return part != nil && part != context.Canceled && !IsRefusal(part) //nolint:errorlint // wrapped, it comes from a client
}
