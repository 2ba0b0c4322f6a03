package store

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// checkpointTTL is how long a writer's checkpoints outlive their last change. It
// trades memory for how long a Collector may be away and still find them.
const checkpointTTL = 48 * time.Hour

// A Checkpoint is a Follower's backup of a stream's latest base. Each writer has a
// key for its checkpoints, so they survive the loss of any key of an engine's day.
// The zero value stands for none.
type Checkpoint struct {
	StreamDay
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
	return fmt.Sprintf("%s|%019d|%s@%s|%s", c.Day.Format(time.DateOnly), c.Progress, c.Receipt.epoch, c.Receipt.run, c.Base)
}

// parseCheckpoint is the inverse of format. A damaged checkpoint counts as none.
func (l Layout) parseCheckpoint(id Stream, stored string) Checkpoint {
	parts := strings.SplitN(stored, "|", 4)
	if len(parts) < 4 {
		return Checkpoint{}
	}
	day, errDay := l.ParseDay(parts[0])
	progress, errProgress := strconv.ParseInt(parts[1], 10, 64)
	if errDay != nil || errProgress != nil {
		return Checkpoint{}
	}
	epoch, run, _ := strings.Cut(parts[2], "@")
	return Checkpoint{StreamDay{id, day}, progress, Receipt{epoch, run}, parts[3]}
}

// CheckpointKey returns the key that holds a writer's checkpoints.
func (l Layout) CheckpointKey(writer string) string {
	return l.BarePrefix() + "_checkpoint:{" + writer + "}"
}

// A StoredCheckpoint is the result of reading one stream's checkpoint.
type StoredCheckpoint struct {
	Checkpoint
	Created time.Time // of the writer's key; zero if there is none
	Err     error
}

// ReadCheckpoints returns each stream's checkpoint, in one pipeline.
func (s Store) ReadCheckpoints(ctx context.Context, streams []Stream) []StoredCheckpoint {
	calls := make([]valkeyconn.Invocation, len(streams))
	for i, id := range streams {
		calls[i] = valkeyconn.Invocation{Keys: []string{s.CheckpointKey(id.Writer)}, Args: []string{id.Engine}}
	}
	stored := make([]StoredCheckpoint, len(streams))
	for i, reply := range s.run(ctx, checkpointScript, 2, calls) {
		stored[i] = StoredCheckpoint{Checkpoint: s.parseCheckpoint(streams[i], reply.Values[0]), Err: reply.Err}
		if unix, err := strconv.ParseInt(reply.Values[1], 10, 64); err == nil {
			stored[i].Created = time.Unix(unix, 0)
		}
	}
	return stored
}

// WriteCheckpoints stores each checkpoint, unless a peer has stored one that is
// ahead of it. It takes one pipeline, and returns the worst error.
func (s Store) WriteCheckpoints(ctx context.Context, now time.Time, checkpoints []Checkpoint) (err error) {
	calls := make([]valkeyconn.Invocation, len(checkpoints))
	for i, c := range checkpoints {
		args := []string{c.Engine, c.format(), strconv.FormatInt(now.Unix(), 10), seconds(checkpointTTL)}
		calls[i] = valkeyconn.Invocation{Keys: []string{s.CheckpointKey(c.Writer)}, Args: args}
	}
	for _, reply := range s.run(ctx, checkpointScript, 0, calls) {
		err = Worse(err, reply.Err)
	}
	return err
}
