package store

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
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

// A Write carries a stream's totals for one day. Rows are in schema.Pack's form.
type Write struct {
	Stream
	Day   time.Time
	Steps []Step // at least one, earliest first; the last has the whole row

	// What the writer remembers lets the script tell new calls from old ones
	// when keys have been evicted.
	Acked   string  // the totals that Valkey last acknowledged
	Receipt Receipt // what came with that acknowledgement
	Sure    bool    // no write since then has gone unanswered, so nothing beyond Acked is counted

	// A writer that does not know the stream's totals at the day's start has to
	// agree on them with its peers. The write applies only if the stored base is
	// one of these, where an empty OldBase stands for none, and stores Base.
	// Others leave both empty.
	OldBase, Base string
}

// A Step is a day's totals up to some time in a minute. What they have grown by
// since the step before counts towards that minute and its hour.
type Step struct {
	Minute   int // since the day's start
	Totals   string
	HourOnly bool // the growth is that of several minutes, and counts towards none
}

// A Receipt names the ledger's epoch and the server process that took a write.
// With it, the next write can tell an evicted key from a restart or a failover.
type Receipt struct{ epoch, run string }

// String returns the receipt as text without spaces or vertical bars.
func (r Receipt) String() string { return r.epoch + "@" + r.run }

// ParseReceipt is the inverse of [Receipt.String].
func ParseReceipt(text string) Receipt {
	epoch, run, _ := strings.Cut(text, "@")
	return Receipt{epoch, run}
}

// A Result is the answer to a Write.
type Result struct {
	Err     error
	Refused bool // Err is the server's answer; after any other, the write may have been applied
	Verdict Verdict
	Receipt Receipt // to send next time; after an error, zero unless it has changed
	Stored  string  // the final mark for Sealed, the base for Rebased

	// Lost names what Valkey was found to have lost, such as "ledger, hash". The
	// script has restored what it could, but calls that only the lost data knew
	// of are missing, so someone should be told.
	Lost string
}

// A Verdict is what the script made of a Write.
type Verdict string

// The verdicts. After any but Written, nothing of the write is stored.
const (
	Written Verdict = "written" // the totals are in the stats
	Sealed  Verdict = "sealed"  // the stream's day is closed; the rest belongs to the next
	Rebased Verdict = "rebased" // a peer has stored another base
	Stale   Verdict = "stale"   // the ledger's epoch is not the receipt's; only for a write with a Base
)

// Write sends the writes in one pipeline, and returns a result for each. One
// without a Base that meets a new epoch is sent once more.
func (s Store) Write(ctx context.Context, writes []Write) []Result {
	results := s.write(ctx, writes)
	var again []Write
	var at []int
	for i, w := range writes {
		if results[i].Verdict != Stale || w.Base != "" {
			continue
		}
		// The marks of the old epoch are gone, so only a writer that is sure by
		// itself can say which of its calls are new.
		w.Receipt.epoch = ""
		if w.Sure {
			w.Receipt.epoch = results[i].Receipt.epoch
		}
		again, at = append(again, w), append(at, i)
	}
	for n, r := range s.write(ctx, again) {
		if r.Err != nil && again[n].Sure {
			r.Receipt = again[n].Receipt // the only epoch in which it can have been applied
		}
		if r.Verdict == Stale {
			r.Err, r.Refused = fmt.Errorf("key %s keeps being evicted", s.Keys(again[n].Engine, again[n].Day).Ledger), true
		}
		r.Lost = cmp.Or(results[at[n]].Lost, r.Lost)
		if !again[n].Sure { // the answer that told of the loss may be the one that never came
			r.Lost = cmp.Or(r.Lost, "ledger")
		}
		results[at[n]] = r
	}
	return results
}

func (s Store) write(ctx context.Context, writes []Write) []Result {
	if len(writes) == 0 {
		return nil
	}
	calls := make([]valkeyconn.Invocation, len(writes))
	for i, w := range writes {
		keys := s.Keys(w.Engine, w.Day)
		calls[i] = valkeyconn.Invocation{Keys: []string{keys.Hash, keys.Detail, keys.Ledger, keys.Minutes}, Args: w.args(s.TTL)}
	}
	results := make([]Result, len(writes))
	for i, r := range s.run(ctx, writeScript, 5, calls) {
		results[i] = Result{
			Err: r.Err, Refused: r.Refused, Verdict: Verdict(r.Values[0]),
			Receipt: Receipt{epoch: r.Values[1], run: r.Values[2]}, Lost: r.Values[3], Stored: r.Values[4],
		}
	}
	return results
}

// args returns the request that request.lua reads. Besides the totals it has
// their differences from Acked, which are usually all that Valkey needs, and
// cost far less to work out here.
func (w Write) args(ttl time.Duration) []string {
	// sureEpoch is the epoch in which the script may take whatever is beyond both the
	// mark and Acked for new calls. Empty means that there is none.
	sureEpoch := w.Receipt.epoch
	if w.Sure {
		sureEpoch = cmp.Or(sureEpoch, "0")
	}

	acked := schema.RowOf(w.Acked)
	mark, steps := acked, make([]string, 0, 4*len(w.Steps))
	for _, step := range w.Steps {
		row := schema.RowOf(step.Totals)
		more := row.Above(&mark)
		more = more.WithoutBuckets()
		mark.Raise(&row)
		minute := strconv.Itoa(step.Minute)
		if step.HourOnly {
			minute = ""
		}
		steps = append(steps, HourField(step.Minute/60), minute, step.Totals, schema.Pack(more[:]))
	}
	// The last step's totals become the mark, which must never fall.
	steps[len(steps)-2] = schema.Pack(mark[:])
	growth := mark.Above(&acked)

	args := []string{w.Writer, seconds(ttl), w.Acked, sureEpoch, w.Receipt.run, w.OldBase, w.Base, schema.Pack(growth[:])}
	for _, n := range HashOf(&growth) {
		args = append(args, strconv.FormatInt(n, 10))
	}
	return append(args, steps...)
}
