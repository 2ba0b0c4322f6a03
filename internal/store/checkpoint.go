package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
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

// A Checkpoint is a Follower's backup of a stream's latest base. Each writer has a
// key for its checkpoints, so they survive the loss of any key of an engine's day.
// The zero value stands for none.
type Checkpoint struct {
	Day      time.Time
	Progress int64 // grows whenever the stream's totals do
	Receipt  Receipt
	Base     string
}

// IsAheadOf reports whether c has seen more of a stream than other has.
func (c Checkpoint) IsAheadOf(other Checkpoint) bool {
	return cmp.Or(c.Day.Compare(other.Day), cmp.Compare(c.Progress, other.Progress)) > 0
}

// format returns the stored form, which sorts as text in the order of IsAheadOf.
func (c Checkpoint) format() string {
	return fmt.Sprintf("%s|%019d|%s|%s", c.Day.Format(time.DateOnly), c.Progress, c.Receipt, c.Base)
}

// parseCheckpoint is the inverse of format. A damaged checkpoint counts as none.
func (l Layout) parseCheckpoint(stored string) Checkpoint {
	parts := strings.SplitN(stored, "|", 4)
	if len(parts) < 4 {
		return Checkpoint{}
	}
	day, errDay := l.ParseDay(parts[0])
	progress, errProgress := strconv.ParseInt(parts[1], 10, 64)
	if errDay != nil || errProgress != nil {
		return Checkpoint{}
	}
	return Checkpoint{day, progress, ParseReceipt(parts[2]), parts[3]}
}

// A StoredCheckpoint is one stream's part in a read or a write of checkpoints.
type StoredCheckpoint struct {
	Stream
	Checkpoint

	Created time.Time // of the writer's key; zero if there is none
	Err     error
}

// CheckpointKey returns the key that holds a writer's checkpoints.
func (l Layout) CheckpointKey(writer string) string {
	return l.prefix() + "_checkpoint:{" + writer + "}"
}

// ReadCheckpoints fills in each checkpoint from its Stream, in one pipeline.
func (s Store) ReadCheckpoints(ctx context.Context, checkpoints []*StoredCheckpoint) {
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
			c.Checkpoint = s.parseCheckpoint(reply.Values[1+n])
			if unix, err := strconv.ParseInt(reply.Values[0], 10, 64); err == nil {
				c.Created = time.Unix(unix, 0)
			}
		}
	}
}

// WriteCheckpoints stores each checkpoint, unless a peer has stored one that is
// ahead of it, and sets its Err. It takes one pipeline.
func (s Store) WriteCheckpoints(ctx context.Context, now time.Time, checkpoints []*StoredCheckpoint) {
	groups := groupByWriter(checkpoints)
	calls := make([]valkeyconn.Invocation, len(groups))
	for i, group := range groups {
		calls[i] = valkeyconn.Invocation{
			Keys: []string{s.CheckpointKey(group[0].Writer)},
			Args: []string{seconds(CheckpointTTL), createdField, strconv.FormatInt(now.Unix(), 10)},
		}
		for _, c := range group {
			calls[i].Args = append(calls[i].Args, c.Engine, c.format())
		}
	}
	for i, reply := range s.run(ctx, writeCheckpoints, 0, calls) {
		for _, c := range groups[i] {
			c.Err = reply.Err
		}
	}
}

// groupByWriter returns the checkpoints in groups that one script can handle.
func groupByWriter(checkpoints []*StoredCheckpoint) (groups [][]*StoredCheckpoint) {
	byWriter := map[string][]*StoredCheckpoint{}
	for _, c := range checkpoints {
		byWriter[c.Writer] = append(byWriter[c.Writer], c)
	}
	for _, all := range byWriter {
		groups = slices.AppendSeq(groups, slices.Chunk(all, enginesPerScript))
	}
	return groups
}
