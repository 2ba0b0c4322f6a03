// Package turn lets a fan-out tell the gate how long a call may wait for its turn
// at a declared rate. The context's deadline cannot say it: that is the longest a
// search may ever take, and one engine's queue would hold every search for so long.
package turn

import (
	"context"
	"time"
)

type key struct{}

// WithMaxWait returns a context whose calls wait at most d for a turn.
func WithMaxWait(ctx context.Context, d time.Duration) context.Context {
	return context.WithValue(ctx, key{}, d)
}

// MaxWait returns the limit that [WithMaxWait] set, if any.
func MaxWait(ctx context.Context) (d time.Duration, ok bool) {
	d, ok = ctx.Value(key{}).(time.Duration)
	return d, ok
}
