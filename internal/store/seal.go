package store

import (
	"context"
	"time"

	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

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
	Counted    bool   // the ledger has the mark of some writer
}

// Seal closes each of the days, in one pipeline. Later writes to a sealed day store
// nothing, so its mark is final and the next day can be counted from that mark.
func (s Store) Seal(ctx context.Context, days []StreamDay) []Seal {
	calls := make([]valkeyconn.Invocation, len(days))
	for i, d := range days {
		keys := s.Keys(d.Engine, d.Day)
		calls[i] = valkeyconn.Invocation{Keys: []string{keys.Detail, keys.Ledger}, Args: []string{d.Writer}}
	}
	seals := make([]Seal, len(days))
	for i, r := range s.run(ctx, sealScript, 4, calls) {
		seals[i] = Seal{Err: r.Err, Base: r.Values[0], Mark: r.Values[1], Lost: r.Values[2] != "", Counted: r.Values[3] != ""}
	}
	return seals
}
