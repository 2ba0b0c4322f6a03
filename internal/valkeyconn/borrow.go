package valkeyconn

import (
	"context"
	"slices"

	"github.com/valkey-io/valkey-go"
)

// Borrow returns a Conn that uses the caller's client, and never closes it.
func Borrow(client valkey.Client) *Conn {
	return &Conn{borrowed: redactingClient{cancelableClient{client}}}
}

// A cancelableClient stops waiting for a reply when the context is canceled. With
// valkey-go's default options a client notices only the deadline, so a hung server
// would hold up a shutdown.
type cancelableClient struct{ valkey.Client }

func (c cancelableClient) Do(ctx context.Context, command valkey.Completed) valkey.ValkeyResult {
	if result, ok := await(ctx, func() valkey.ValkeyResult { return c.Client.Do(ctx, command) }); ok {
		return result
	}
	return valkey.NewErrorResult(ctx.Err())
}

func (c cancelableClient) DoMulti(ctx context.Context, commands ...valkey.Completed) []valkey.ValkeyResult {
	commands = slices.Clone(commands) // the caller may reuse its slice while they are still being sent
	if results, ok := await(ctx, func() []valkey.ValkeyResult { return c.Client.DoMulti(ctx, commands...) }); ok {
		return results
	}
	return slices.Repeat([]valkey.ValkeyResult{valkey.NewErrorResult(ctx.Err())}, len(commands))
}

// await returns f's result, unless ctx ends first.
func await[T any](ctx context.Context, f func() T) (result T, ok bool) {
	done := make(chan T, 1)
	go func() { done <- f() }()
	select {
	case result = <-done:
		return result, true
	case <-ctx.Done():
		return result, false
	}
}
