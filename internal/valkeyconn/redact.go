package valkeyconn

import (
	"context"
	"strings"

	"github.com/valkey-io/valkey-go"
)

// A server that lacks a command quotes its arguments in the error. Those of AUTH
// hold the password, and those of EVAL a script.
const argumentsFollow = ", with args beginning with"

// A disabledError is such an error, without the arguments.
type disabledError string

func (e disabledError) Error() string {
	return string(e) + ": the server has this command disabled or renamed, and otelsearch needs it"
}

// redact returns err, unless it quotes a command's arguments.
func redact(err error) error {
	if err != nil {
		if text, _, found := strings.Cut(err.Error(), argumentsFollow); found {
			return disabledError(text)
		}
	}
	return err
}

// A redactingClient redacts the errors of the methods that this module uses.
// Any command can return the error of AUTH, since a client reconnects by itself.
type redactingClient struct{ valkey.Client }

func (c redactingClient) Do(ctx context.Context, command valkey.Completed) valkey.ValkeyResult {
	result := c.Client.Do(ctx, command)
	redactResult(&result)
	return result
}

func (c redactingClient) DoMulti(ctx context.Context, commands ...valkey.Completed) []valkey.ValkeyResult {
	results := c.Client.DoMulti(ctx, commands...)
	for i := range results {
		redactResult(&results[i])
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

func redactResult(result *valkey.ValkeyResult) {
	if err := redact(result.Error()); isDisabled(err) {
		*result = valkey.NewErrorResult(err)
	}
}

func isDisabled(err error) bool {
	_, disabled := err.(disabledError) //nolint:errorlint // redact never wraps one
	return disabled
}
