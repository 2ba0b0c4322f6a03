// Package backoff spaces out the attempts at something that keeps failing.
package backoff

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// A Policy is capped exponential backoff with jitter.
type Policy struct{ First, Longest time.Duration }

// Delay returns the wait after that many failures in a row, counted from 1. The
// wait doubles with each failure and varies by half either way, so that clients
// that failed together do not return together.
func (p Policy) Delay(failures int) time.Duration {
	longest := float64(p.Longest)
	middle := min(math.Ldexp(float64(p.First), failures-1), longest)
	// The cap narrows the range. Clamping the drawn value instead would send half
	// of all clients back at one instant.
	low, high := middle/2, min(middle*3/2, longest)
	return time.Duration(low + rand.Float64()*(high-low))
}

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
