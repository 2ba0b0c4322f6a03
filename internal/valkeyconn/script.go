package valkeyconn

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"regexp"
	"slices"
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
func (l *link) Run(ctx context.Context, s Script, calls []Invocation) []Reply {
	client, err := l.Client(ctx)
	if err != nil || len(calls) == 0 {
		return slices.Repeat([]Reply{{Err: err}}, len(calls))
	}
	replies := s.run(ctx, client, calls, false)
	if slices.ContainsFunc(replies, func(r Reply) bool { return r.Refused && strings.Contains(r.Err.Error(), "READONLY") }) {
		l.disconnect() // a managed service has pointed the address at a new primary
	}
	return replies
}

// run sends the calls, and then again those whose node lacked the script. To load
// the script on the first call's node, it sends that call with EVAL.
func (s Script) run(ctx context.Context, client valkey.Client, calls []Invocation, load bool) []Reply {
	results := send(ctx, client, len(calls), func(i int) valkey.Completed {
		keys, args := calls[i].Keys, calls[i].Args
		if load && i == 0 {
			return client.B().Eval().Script(s.source).Numkeys(int64(len(keys))).Key(keys...).Arg(args...).Build()
		}
		return client.B().Evalsha().Sha1(s.sha).Numkeys(int64(len(keys))).Key(keys...).Arg(args...).Build()
	})
	replies := make([]Reply, len(calls))
	var again []Invocation
	var missing []int // the index in calls of each of again
	for i, result := range results {
		values, err := result.AsStrSlice()
		refusal, refused := valkey.IsValkeyErr(err)
		replies[i] = Reply{Values: values, Err: err, Refused: refused || errors.Is(err, errDisabled)}
		switch {
		case !refused || !refusal.IsNoScript() || load && i == 0:
		case load && forbidden(replies[0].Err): // no further round could load the script
			replies[i] = replies[0]
		default:
			again, missing = append(again, calls[i]), append(missing, i)
		}
	}
	if len(again) > 0 {
		for n, reply := range s.run(ctx, client, again, true) {
			replies[missing[n]] = reply
		}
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
