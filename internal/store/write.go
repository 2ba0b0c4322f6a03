package store

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"time"

	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

var (
	//go:embed read.lua
	readSource string

	//go:embed write.lua
	writeSource string
	writeScript = valkeyconn.NewScript(readSource + writeSource)

	//go:embed seal.lua
	sealSource string
	sealScript = valkeyconn.NewScript(readSource + sealSource)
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
	Steps []Step // earliest first, one for each minute

	// What the writer remembers lets the script tell new calls from old ones
	// when keys have been evicted.
	Acked   string  // the totals that Valkey last acknowledged
	Receipt Receipt // what came with that acknowledgement
	Sure    bool    // nothing beyond Acked was ever sent

	// A writer that does not know the stream's totals at the day's start has to
	// agree on them with its peers. The write applies only if the stored base is
	// absent or one of these, and stores Base. Others leave both empty.
	OldBase, Base string
}

// A Step is a day's totals up to some time in a minute.
type Step struct {
	Minute int // since the day's start
	Hour   int // going away: set Minute
	Totals string
}

// A Receipt identifies the ledger and the server run that took a write.
type Receipt struct{ epoch, run string }

// A Result is the answer to a Write.
type Result struct {
	Err     error
	Refused bool // Err is the server's answer; after any other, the write may have been applied
	Verdict Verdict
	Receipt Receipt // for Written
	Stored  string  // the final mark for Sealed, the base for Rebased
}

// A Verdict is what the script made of a Write.
type Verdict string

// The verdicts.
const (
	Written Verdict = "written" // the totals are in the stats
	Sealed  Verdict = "sealed"  // the stream's day is closed; the rest belongs to the next
	Rebased Verdict = "rebased" // a peer has stored another base
	stale   Verdict = "stale"   // the ledger's epoch has changed
)

// Write sends the writes in one pipeline, and returns a result for each.
func (s Store) Write(ctx context.Context, writes []Write) []Result {
	results := s.write(ctx, writes)
	var again []Write
	var at []int
	for i, r := range results {
		if r.Verdict == stale {
			w := writes[i]
			w.Receipt.epoch = ""
			if w.Sure {
				w.Receipt.epoch = r.Receipt.epoch
			}
			again, at = append(again, w), append(at, i)
		}
	}
	for n, r := range s.write(ctx, again) {
		if r.Verdict == stale {
			r.Err = fmt.Errorf("key %s keeps being evicted", s.Keys(again[n].Engine, again[n].Day).Ledger)
		}
		results[at[n]] = r
	}
	return results
}

func (s Store) write(ctx context.Context, writes []Write) []Result {
	if len(writes) == 0 {
		return nil
	}
	ttl, ledgerTTL := seconds(s.TTL), seconds(LedgerTTL)
	calls := make([]valkeyconn.Invocation, len(writes))
	for i, w := range writes {
		// While the epoch lasts, the stored mark itself tells which calls are new.
		sure := w.Receipt.epoch
		if w.Sure {
			sure = cmp.Or(sure, "0")
		}
		args := append(make([]string, 0, 8+2*len(w.Steps)), w.Writer, ttl, ledgerTTL, w.Acked, sure, w.Receipt.run, w.OldBase, w.Base)
		for _, step := range w.Steps {
			args = append(args, strconv.Itoa(max(step.Minute, 60*step.Hour)), step.Totals)
		}
		keys := s.Keys(w.Engine, w.Day)
		calls[i] = valkeyconn.Invocation{Keys: []string{keys.Hash, keys.Detail, keys.Ledger, keys.Minutes}, Args: args}
	}

	results := make([]Result, len(writes))
	for i, r := range s.run(ctx, writeScript, calls) {
		results[i] = Result{Err: r.Err, Refused: r.Refused, Verdict: Verdict(r.Values[0]), Stored: r.Values[1], Receipt: Receipt{r.Values[1], r.Values[2]}}
	}
	return results
}

// A StreamDay is one day of a stream.
type StreamDay struct {
	Stream
	Day time.Time
}

// A Seal is the final state of a stream's day.
type Seal struct {
	Err        error
	Base, Mark string // empty if none was stored
	Lost       bool   // the ledger was evicted, so Mark may be less than what was counted
}

// Seal closes each of the days, in one pipeline: writes to them are refused
// from now on. Sealing a day again gives the same answer.
func (s Store) Seal(ctx context.Context, days []StreamDay) []Seal {
	calls := make([]valkeyconn.Invocation, len(days))
	for i, d := range days {
		keys := s.Keys(d.Engine, d.Day)
		calls[i] = valkeyconn.Invocation{Keys: []string{keys.Detail, keys.Ledger}, Args: []string{d.Writer, seconds(LedgerTTL)}}
	}
	seals := make([]Seal, len(days))
	for i, r := range s.run(ctx, sealScript, calls) {
		seals[i] = Seal{Err: r.Err, Base: r.Values[0], Mark: r.Values[1], Lost: r.Values[2] != ""}
	}
	return seals
}

func seconds(d time.Duration) string { return strconv.FormatInt(int64(d/time.Second), 10) }
