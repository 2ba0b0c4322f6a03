package store

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// CheckpointTTL is how long a writer's checkpoints outlive their last change. It
// trades memory for how long a Collector may be away and still find them.
const CheckpointTTL = 48 * time.Hour

// createdField holds the Unix time at which the key was created. The other
// fields are named for engines, and no engine's name is empty.
const createdField = ""

// enginesPerScript keeps a script's arguments within what Lua can unpack.
const enginesPerScript = 1000

var (
	readCheckpoints  = newScript("read.lua", "checkpoint_read.lua")
	writeCheckpoints = newScript("read.lua", "checkpoint_write.lua")
)

// A Checkpoint is a Follower's copy of a stream's latest base. It is kept in a
// key of the writer's own, which has no date, so that it outlives the loss of
// any key of the engine's day.
type Checkpoint struct {
	Stream
	Value string // empty if none is stored

	Created time.Time // of the writer's key; zero if there is none
	Err     error
}

// CheckpointKey returns the key that holds a writer's checkpoints.
func (l Layout) CheckpointKey(writer string) string {
	return l.prefix() + "_checkpoint:{" + writer + "}"
}

// ReadCheckpoints fills in each checkpoint from its Stream, in one pipeline.
func (s Store) ReadCheckpoints(ctx context.Context, checkpoints []*Checkpoint) {
	groups := groupByWriter(checkpoints)
	calls := make([]valkeyconn.Invocation, len(groups))
	for i, group := range groups {
		calls[i] = valkeyconn.Invocation{Keys: []string{s.CheckpointKey(group[0].Writer)}, Args: []string{createdField}}
		for _, c := range group {
			calls[i].Args = append(calls[i].Args, c.Engine)
		}
	}
	for i, reply := range s.run(ctx, readCheckpoints, 0, calls) {
		for n, c := range groups[i] {
			if c.Err = reply.Err; c.Err != nil {
				continue
			}
			c.Value = reply.Values[1+n]
			if unix, err := strconv.ParseInt(reply.Values[0], 10, 64); err == nil {
				c.Created = time.Unix(unix, 0)
			}
		}
	}
}

// WriteCheckpoints stores each checkpoint's Value, in one pipeline, and sets its Err.
func (s Store) WriteCheckpoints(ctx context.Context, now time.Time, checkpoints []*Checkpoint) {
	groups := groupByWriter(checkpoints)
	calls := make([]valkeyconn.Invocation, len(groups))
	for i, group := range groups {
		calls[i] = valkeyconn.Invocation{
			Keys: []string{s.CheckpointKey(group[0].Writer)},
			Args: []string{seconds(CheckpointTTL), createdField, strconv.FormatInt(now.Unix(), 10)},
		}
		for _, c := range group {
			calls[i].Args = append(calls[i].Args, c.Engine, c.Value)
		}
	}
	for i, reply := range s.run(ctx, writeCheckpoints, 0, calls) {
		for _, c := range groups[i] {
			c.Err = reply.Err
		}
	}
}

// groupByWriter returns the checkpoints in groups that one script can handle.
func groupByWriter(checkpoints []*Checkpoint) (groups [][]*Checkpoint) {
	byWriter := map[string][]*Checkpoint{}
	for _, c := range checkpoints {
		byWriter[c.Writer] = append(byWriter[c.Writer], c)
	}
	for _, all := range byWriter {
		groups = slices.AppendSeq(groups, slices.Chunk(all, enginesPerScript))
	}
	return groups
}
