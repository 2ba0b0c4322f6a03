package store

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// ErrBadKey marks a write that the stored data forbids, such as a key of the
// wrong type. Nothing was written, and trying again will not help until the key
// is mended.
var ErrBadKey = errors.New("cannot write")

// Worse returns the error to act on. It prefers an outage to a bad key, since
// an outage is worth trying again.
func Worse(a, b error) error {
	if a == nil || b != nil && errors.Is(a, ErrBadKey) && !errors.Is(b, ErrBadKey) {
		return b
	}
	return a
}

// badKey finds the script's own words among what servers add to an error.
var badKey = regexp.MustCompile(`BADKEY (.*);`)

// run runs one of this package's scripts. Every reply has three values.
func (s Store) run(ctx context.Context, script valkeyconn.Script, calls []valkeyconn.Invocation) []valkeyconn.Reply {
	replies := s.Run(ctx, script, calls)
	for i := range replies {
		r := &replies[i]
		r.Values = append(r.Values, "", "", "")[:3]
		if !r.Refused {
			continue
		}
		if why := badKey.FindStringSubmatch(r.Err.Error()); why != nil {
			r.Err = fmt.Errorf("%w: key %s", ErrBadKey, why[1])
		}
	}
	return replies
}
