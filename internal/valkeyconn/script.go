package valkeyconn

import (
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/errgroup"
)

// A Script is a Lua script that answers with a list of strings.
type Script struct{ source, sha string }

var commentOrIndent = regexp.MustCompile(`(?m)^ +|(^| )-- .*|^--$`)

// NewScript prepares source, and leaves out its comments.
func NewScript(source string) Script {
	source = commentOrIndent.ReplaceAllString(source, "")
	sum := sha1.Sum([]byte(source))
	return Script{source, hex.EncodeToString(sum[:])}
}

// An Invocation is one run of a script. Its keys must share a cluster slot.
type Invocation struct{ Keys, Args []string }

// A Reply is the answer to an Invocation.
type Reply struct {
	Values  []string
	Err     error
	Refused bool // Err is the server's answer; after any other, the script may have run
}

// Run pipelines the invocations, each of which succeeds or fails alone.
// valkey.Lua.ExecMulti would fail them all when one node of a cluster is down.
func (c *Conn) Run(ctx context.Context, s Script, calls []Invocation) []Reply {
	replies := make([]Reply, len(calls))
	client, err := c.Client(ctx)
	if err != nil {
		for i := range replies {
			replies[i].Err = err
		}
		return replies
	}

	todo := make([]int, len(calls))
	for i := range todo {
		todo[i] = i
	}
	demoted := false
	// After NOSCRIPT, the next round sends its first call with EVAL, which loads the
	// script on that call's node.
	for round := 0; len(todo) > 0; round++ {
		results := send(ctx, client, len(todo), func(n int) valkey.Completed {
			call := calls[todo[n]]
			if round > 0 && n == 0 {
				return client.B().Eval().Script(s.source).Numkeys(int64(len(call.Keys))).Key(call.Keys...).Arg(call.Args...).Build()
			}
			return client.B().Evalsha().Sha1(s.sha).Numkeys(int64(len(call.Keys))).Key(call.Keys...).Arg(call.Args...).Build()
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
			}
			replies[todo[n]] = Reply{Values: values, Err: err, Refused: refused || errors.Is(err, errDisabled)}
		}
		if lead := replies[todo[0]]; round > 0 && forbidden(lead.Err) {
			// No further round could load the script.
			for _, i := range again {
				replies[i] = lead
			}
			break
		}
		todo = again
	}
	if demoted { // a managed service has pointed the address at a new primary
		cmp.Or(c.owner, c).Close()
	}
	return replies
}

// forbidden reports whether the server lacks a command, or denies it to this user.
func forbidden(err error) bool {
	return errors.Is(err, errDisabled) || err != nil && strings.HasPrefix(err.Error(), "NOPERM")
}

// send pipelines n commands. In a cluster it leaves time for another round.
func send(ctx context.Context, client valkey.Client, n int, build func(int) valkey.Completed) []valkey.ValkeyResult {
	if deadline, ok := ctx.Deadline(); ok && client.Mode() == valkey.ClientModeCluster {
		// A hung node takes all the time that it is given.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	commands := make(valkey.Commands, n)
	for i := range commands {
		commands[i] = build(i)
	}
	results := client.DoMulti(ctx, commands...)
	if !errors.Is(results[0].Error(), valkey.ErrNoSlot) {
		return results
	}
	// One slot without a node fails all of DoMulti, so send the commands apart.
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
