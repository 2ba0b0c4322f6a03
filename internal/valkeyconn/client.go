package valkeyconn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/valkey-io/valkey-go"
)

// A client guards the methods of valkey.Client that this module uses: they return
// when their context ends, and their errors hold no password.
type client struct {
	valkey.Client
	hangUp context.CancelFunc // closes the sockets; nil if the client is borrowed
}

func (c *client) isBorrowed() bool { return c.hangUp == nil }

// close ends the sockets first, since valkey-go's Close would wait for a hung server.
func (c *client) close() {
	c.hangUp()
	if c.Client != nil {
		c.Close()
	}
}

func (c *client) Do(ctx context.Context, command valkey.Completed) valkey.ValkeyResult {
	return c.guard(ctx, 1, func() []valkey.ValkeyResult { return []valkey.ValkeyResult{c.Client.Do(ctx, command)} })[0]
}

func (c *client) DoMulti(ctx context.Context, commands ...valkey.Completed) []valkey.ValkeyResult {
	commands = slices.Clone(commands) // the caller may reuse its slice while they are still being sent
	return c.guard(ctx, len(commands), func() []valkey.ValkeyResult { return c.Client.DoMulti(ctx, commands...) })
}

func (c *client) Nodes() map[string]valkey.Client {
	nodes := map[string]valkey.Client{}
	for addr, node := range c.Client.Nodes() {
		nodes[addr] = &client{node, c.hangUp}
	}
	return nodes
}

// guard returns the n results of send.
func (c *client) guard(ctx context.Context, n int, send func() []valkey.ValkeyResult) (results []valkey.ValkeyResult) {
	if c.isBorrowed() {
		// With valkey-go's default options a client notices a deadline but no
		// cancellation, so a hung server would hold up a shutdown.
		done := make(chan []valkey.ValkeyResult, 1)
		go func() { done <- send() }()
		select {
		case results = <-done:
		case <-ctx.Done():
			return slices.Repeat([]valkey.ValkeyResult{valkey.NewErrorResult(ctx.Err())}, n)
		}
	} else {
		results = send()
	}
	// Any command can return the error of AUTH, since a client reconnects by itself.
	for i := range results {
		if err := redact(results[i].Error()); errors.Is(err, errDisabled) {
			results[i] = valkey.NewErrorResult(err)
		}
	}
	return results
}

var errDisabled = errors.New("the server has this command disabled or renamed, and otelsearch needs it")

// redact cuts the arguments from the error of a server that lacks a command.
// Those of AUTH hold the password, and those of EVAL a script.
func redact(err error) error {
	if err != nil {
		if text, _, found := strings.Cut(err.Error(), ", with args beginning with"); found {
			return fmt.Errorf("%s: %w", text, errDisabled)
		}
	}
	return err
}
