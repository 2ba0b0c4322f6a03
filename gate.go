package otelsearch

import (
	"context"

	"github.com/otelsearch/otelsearch/engine"
)

// A Gate decides whether a call may go to an engine, and hears how it ended.
// Package gate has one.
type Gate interface {
	// Admit returns a permit for one call to the named engine, or an error that
	// wraps [engine.ErrRefused]. It may wait, for as long as ctx allows.
	Admit(ctx context.Context, name string) (engine.Permit, error)
}

// WithGate has [Wrap] ask g before each call, and tell it the verdict. The
// default is no gate.
func WithGate(g Gate) Option {
	return func(c *config) { c.gate = g }
}
