package valkeyconn

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/valkey-io/valkey-go"
)

// A server that lacks a command quotes its arguments in the error. Those of AUTH
// hold the password, and those of EVAL a script.
const argumentsFollow = ", with args beginning with"

var errDisabled = errors.New("the server has this command disabled or renamed, and otelsearch needs it")

// redact returns err, unless it quotes a command's arguments.
func redact(err error) error {
	if err != nil {
		if text, _, found := strings.Cut(err.Error(), argumentsFollow); found {
			return fmt.Errorf("%s: %w", text, errDisabled)
		}
	}
	return err
}

// A redactingClient redacts the errors of the methods that this module uses.
// Any command can return the error of AUTH, since a client reconnects by itself.
type redactingClient struct{ valkey.Client }

func (c redactingClient) Do(ctx context.Context, command valkey.Completed) valkey.ValkeyResult {
	return redactResult(c.Client.Do(ctx, command))
}

func (c redactingClient) DoMulti(ctx context.Context, commands ...valkey.Completed) []valkey.ValkeyResult {
	results := c.Client.DoMulti(ctx, commands...)
	for i := range results {
		results[i] = redactResult(results[i])
	}
	return results
}

func (c redactingClient) Nodes() map[string]valkey.Client {
	nodes := map[string]valkey.Client{}
	for addr, node := range c.Client.Nodes() {
		nodes[addr] = redactingClient{node}
	}
	return nodes
}

func redactResult(result valkey.ValkeyResult) valkey.ValkeyResult {
	if err := redact(result.Error()); errors.Is(err, errDisabled) {
		return valkey.NewErrorResult(err)
	}
	return result
}
