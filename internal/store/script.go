package store

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/errgroup"
)

// ErrBadKey marks a write that the stored data forbids, such as a key of the
// wrong type. Nothing was written, and trying again will not help until the key
// is mended.
var ErrBadKey = errors.New("cannot write")

type script struct{ source, sha string }

var commentOrIndent = regexp.MustCompile(`(?m)^ +|(^| )-- .*|^--$`)

func newScript(source string) script {
	source = commentOrIndent.ReplaceAllString(source, "")
	sum := sha1.Sum([]byte(source))
	return script{source, hex.EncodeToString(sum[:])}
}

type (
	invocation struct{ keys, args []string }
	reply      struct {
		values  [3]string
		err     error
		refused bool
	}
)

// run pipelines the invocations, each of which succeeds or fails alone.
// valkey.Lua.ExecMulti would fail them all when one node of a cluster is down.
func (c *Conn) run(ctx context.Context, s script, calls []invocation) []reply {
	replies := make([]reply, len(calls))
	client, err := c.Client(ctx)
	if err != nil {
		for i := range replies {
			replies[i].err = err
		}
		return replies
	}

	todo := make([]int, len(calls))
	for i := range todo {
		todo[i] = i
	}
	demoted := false
	// Each round after the first leads with the source, which loads it on one more node.
	for round := 0; len(todo) > 0; round++ {
		batch := todo // an abandoned send may still be reading it
		results := c.send(ctx, client, len(batch), func(n int) valkey.Completed {
			call := calls[batch[n]]
			if round > 0 && n == 0 {
				return client.B().Eval().Script(s.source).Numkeys(int64(len(call.keys))).Key(call.keys...).Arg(call.args...).Build()
			}
			return client.B().Evalsha().Sha1(s.sha).Numkeys(int64(len(call.keys))).Key(call.keys...).Arg(call.args...).Build()
		})
		var again []int
		for n, result := range results {
			values, err := result.AsStrSlice()
			refusal, refused := valkey.IsValkeyErr(err)
			if refused {
				if refusal.IsNoScript() && (round == 0 || n > 0) {
					again = append(again, todo[n])
				}
				demoted = demoted || strings.Contains(refusal.Error(), "READONLY")
				if why := badKey.FindStringSubmatch(refusal.Error()); why != nil {
					err = fmt.Errorf("%w: key %s", ErrBadKey, why[1])
				}
			}
			replies[todo[n]] = reply{err: err, refused: refused}
			copy(replies[todo[n]].values[:], values)
		}
		todo = again
	}
	if demoted { // a managed service has pointed the address at a new primary
		c.Close()
	}
	return replies
}

// badKey finds the script's own words among what servers add to an error.
var badKey = regexp.MustCompile(`BADKEY (.*);`)

// send pipelines n commands, and returns in time for another round.
func (c *Conn) send(ctx context.Context, client valkey.Client, n int, build func(int) valkey.Completed) []valkey.ValkeyResult {
	if deadline, ok := ctx.Deadline(); ok && client.Mode() == valkey.ClientModeCluster {
		// A hung node takes all the time that it is given.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	if c.borrowed == nil {
		return doEach(ctx, client, n, build)
	}
	// With valkey-go's default options, a client notices only the deadline.
	done := make(chan []valkey.ValkeyResult, 1)
	go func() { done <- doEach(ctx, client, n, build) }()
	select {
	case results := <-done:
		return results
	case <-ctx.Done():
		return slices.Repeat([]valkey.ValkeyResult{valkey.NewErrorResult(ctx.Err())}, n)
	}
}

// doEach is DoMulti, except that a slot without a node fails only its own commands.
func doEach(ctx context.Context, client valkey.Client, n int, build func(int) valkey.Completed) []valkey.ValkeyResult {
	commands := make(valkey.Commands, n)
	for i := range commands {
		commands[i] = build(i)
	}
	results := client.DoMulti(ctx, commands...)
	if !errors.Is(results[0].Error(), valkey.ErrNoSlot) {
		return results
	}
	var g errgroup.Group
	g.SetLimit(128) // the client pipelines what is sent at once
	for i := range results {
		g.Go(func() error {
			results[i] = client.Do(ctx, build(i))
			return nil
		})
	}
	_ = g.Wait()
	return results
}
