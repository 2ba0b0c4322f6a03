package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// A Store writes running totals to Valkey. It is safe for concurrent use.
type Store struct {
	*valkeyconn.Conn
	Layout
}

// A Stream is one writer's calls to one engine.
type Stream struct{ Writer, Engine string }

// A Write carries a stream's running totals for one day. Rows are packed, as by
// [schema.Pack].
type Write struct {
	Stream
	Day   time.Time
	Steps []Step // at least one, earliest first; only the last needs latency buckets

	// The stream's mark, a high-water mark in the ledger, tells the script which calls
	// are new. If the ledger was evicted, these three fields tell it instead.
	Acked   string  // the totals that Valkey last acknowledged
	Receipt Receipt // from that acknowledgement
	Sure    bool    // every write since has been answered, so Valkey has nothing beyond Acked

	// A Follower replaces its base by compare-and-swap. The write applies only if
	// the stored base is OldBase (empty for none) or already Base, and stores Base.
	// A Writer leaves both empty.
	OldBase, Base string
}

// A Step is a day's totals up to some time in a minute. The growth since the
// previous step counts towards that minute and its hour.
type Step struct {
	Minute   int // since the day's start
	Totals   string
	HourOnly bool // the growth spans several minutes, so it counts only towards the hour
}

// A Receipt names the ledger's epoch and the server process that took a write.
// With it, the next write can tell an evicted key from a restart or a failover.
type Receipt struct{ epoch, run string }

// A Result is the answer to a Write.
type Result struct {
	Err         error
	Refused     bool // Err came from the server, so nothing was stored; after any other error, nobody knows
	Disposition Disposition
	Receipt     Receipt // for the next write; with an error, zero unless it has changed
	Stored      string  // for Sealed, the final mark; for Rebased, the stored base

	// Lost names the data that Valkey had lost, such as "ledger, hash". The script
	// has rebuilt what it could, but some calls may be gone, so callers log it.
	Lost string
}

// A Disposition is what the script did with a Write.
type Disposition string

// The dispositions. Only Written stores any of the totals.
const (
	Written Disposition = "written"
	Sealed  Disposition = "sealed"  // the stream's day is closed; the rest belongs to the next
	Rebased Disposition = "rebased" // the compare-and-swap failed
	Stale   Disposition = "stale"   // the ledger was lost since the receipt; only a Follower sees this
)

// Write sends the writes in one pipeline, and returns a result for each. Writes are
// idempotent. If a Writer's write is stale, Write sends it once more, for the ledger's new epoch.
func (s Store) Write(ctx context.Context, writes []Write) []Result {
	results := s.write(ctx, writes)
	var again []Write
	var at []int // the index in results of each of again
	for i, w := range writes {
		if results[i].Disposition != Stale || w.Base != "" {
			continue
		}
		// Naming the epoch claims that all beyond Acked is new. With the old marks
		// gone, only a writer that is Sure can claim that.
		w.Receipt.epoch = ""
		if w.Sure {
			w.Receipt.epoch = results[i].Receipt.epoch
		}
		again, at = append(again, w), append(at, i)
	}
	for n, r := range s.write(ctx, again) {
		w := again[n]
		if r.Err != nil && w.Sure {
			r.Receipt = w.Receipt // if the write was applied, it was in this epoch
		}
		if r.Disposition == Stale {
			r.Err, r.Refused = fmt.Errorf("key %s keeps being evicted", s.Keys(w.Engine, w.Day).Ledger), true
		}
		r.Lost = cmp.Or(results[at[n]].Lost, r.Lost)
		if !w.Sure { // the script reports a loss once, perhaps in the reply that never came
			r.Lost = cmp.Or(r.Lost, "ledger")
		}
		results[at[n]] = r
	}
	return results
}

func (s Store) write(ctx context.Context, writes []Write) []Result {
	calls := make([]valkeyconn.Invocation, len(writes))
	for i, w := range writes {
		keys := s.Keys(w.Engine, w.Day)
		calls[i] = valkeyconn.Invocation{Keys: []string{keys.Hash, keys.Detail, keys.Ledger, keys.Minutes}, Args: w.args(s.TTL)}
	}
	results := make([]Result, len(writes))
	for i, r := range s.run(ctx, writeScript, 5, calls) {
		results[i] = Result{
			Err: r.Err, Refused: r.Refused, Disposition: Disposition(r.Values[0]),
			Receipt: Receipt{epoch: r.Values[1], run: r.Values[2]}, Lost: r.Values[3], Stored: r.Values[4],
		}
	}
	return results
}

// args returns the request that write.lua describes. Subtracting here is far cheaper
// than in Lua, on Valkey's one thread.
func (w Write) args(ttl time.Duration) []string {
	sureEpoch := w.Receipt.epoch
	if w.Sure {
		sureEpoch = cmp.Or(sureEpoch, "0")
	}
	acked := schema.RowOf(w.Acked)
	totals, steps := acked, make([]string, 0, 3*len(w.Steps))
	for _, step := range w.Steps {
		row := schema.RowOf(step.Totals)
		part := row.Above(&totals)
		part = part.WithoutBuckets()
		totals.Raise(&row)
		minute := strconv.Itoa(step.Minute)
		if step.HourOnly {
			minute = ""
		}
		steps = append(steps, HourField(step.Minute/60), minute, schema.Pack(part[:]))
	}
	growth := totals.Above(&acked)
	hashGrowth, _ := json.Marshal(HashOf(&growth))
	return append([]string{
		w.Writer, seconds(ttl), schema.Pack(totals[:]), w.Acked, schema.Pack(growth[:]), string(hashGrowth),
		sureEpoch, w.Receipt.run, w.OldBase, w.Base,
	}, steps...)
}
