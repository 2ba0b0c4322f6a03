// Package follower counts in Valkey, exactly once, the calls that other
// processes export as cumulative points. It is the core of the Collector
// exporter.
//
// A point holds a series' total since its process began, but Valkey wants a
// stream's totals for one day. The difference is the baseline: what had been
// counted when the day began. On a stream's first point of a day, a Follower
// seals the day before, and adds that day's final mark to its baseline. Whatever
// a late point adds to a sealed day counts towards the next.
//
// The baseline, and all else that is known of a stream's day, is its base. The
// base is stored in the day's ledger, and replaced in the same atomic step that
// counts the calls, provided that no other Follower has replaced it meanwhile. So
// a Follower may restart, and several may share a stream.
//
// A checkpoint is a copy of a stream's latest base. One is cached in memory,
// which saves reading the ledger. Another is stored under a key of its own, for
// when Valkey has evicted the ledger.
//
// docs/storage.md defines writer, stream, mark, ledger, seal and epoch.
package follower

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// maxAttempts bounds how often one call of Write sends a stream's totals. An
// attempt fails only because a peer's succeeded, or a key was evicted.
const maxAttempts = 100

// A Follower writes other processes' points to Valkey. It is safe for
// concurrent use.
type Follower struct {
	store store.Store
	cache cache
}

// New returns a Follower that writes to s.
func New(s store.Store) *Follower { return &Follower{store: s} }

// A Report is what a write found that an operator should know.
type Report struct {
	Held []Held

	// Lost streams found that Valkey had lost some of their day's data, which
	// was restored as far as the rest allows.
	Lost []Notice

	// Uncertain streams had calls that may or may not have been counted before.
	// The Follower did not count them again, so their day may be too low.
	Uncertain []Notice
}

// A Held stream counts nothing until it has shown every required counter.
type Held struct {
	store.Stream
	Missing []string // the counters' names
}

// A Notice says what happened to one day of a stream.
type Notice struct {
	store.StreamDay
	Why string
}

// Write delivers a batch. An error that wraps [store.ErrBadKey] means that all
// else was delivered. After any other, the same points may safely be written
// again, in a new batch. The report is valid even with an error.
func (f *Follower) Write(ctx context.Context, b *Batch) (Report, error) {
	d := delivery{Follower: f, now: b.now}
	for _, u := range b.updates {
		u.sortPoints()
	}
	// Earlier days go first, since a later one seals them.
	pending := b.updates
	for len(pending) > 0 && (d.err == nil || errors.Is(d.err, store.ErrBadKey)) {
		slices.SortStableFunc(pending, func(x, y *update) int { return x.Day.Compare(y.Day) })
		n := 1
		for n < len(pending) && pending[n].Day.Equal(pending[0].Day) {
			n++
		}
		pending = append(d.writeDay(ctx, pending[:n]), pending[n:]...)
	}
	return d.report, d.err
}

// A delivery is one call of Write.
type delivery struct {
	*Follower
	now    time.Time
	report Report
	err    error // the worst so far
}

func (d *delivery) fail(err error) { d.err = store.Worse(d.err, err) }

// A task is an update on its way to Valkey.
type task struct {
	*update
	from checkpoint       // the base to add the points to
	to   store.Checkpoint // the base with the points added

	origin origin // of from.Base

	// neverCounted is whether the stream is known to have counted nothing on
	// this day. It matters only if the ledger, which would tell, is lost.
	neverCounted bool
	// newEpoch is whether Valkey has answered that the day's ledger was once lost.
	newEpoch bool

	// What the latest write held besides totals, to report if it succeeds.
	missing   []string
	uncertain string
}

// An origin says where a task's base stands with the day's ledger.
type origin uint8

const (
	earlierDays    origin = iota // it was worked out from them, and is yet to be stored
	inLedger                     // it is there, unless a peer has replaced it
	lostFromLedger               // it was there, and only a checkpoint is left
)

// writeDay writes updates of one day. It returns those that came too late for
// that day, moved to the next.
func (d *delivery) writeDay(ctx context.Context, updates []*update) (late []*update) {
	var ready, unprepared, written []*task
	for _, u := range updates {
		t := &task{update: u, from: d.cache.get(u.Stream)}
		if t.from.Day.Equal(u.Day) {
			t.origin = inLedger
			ready = append(ready, t)
		} else {
			unprepared = append(unprepared, t)
		}
	}
	for attempt := 0; len(ready)+len(unprepared) > 0; attempt++ {
		if attempt == maxAttempts {
			d.fail(errors.New("a ledger keeps changing under other writers"))
			break
		}
		tasks, writes := []*task{}, []store.Write{}
		for _, t := range append(ready, d.findBases(ctx, unprepared)...) {
			if t.from.Day.After(t.Day) {
				late = append(late, d.nextDay(t))
			} else if w, due := d.buildWrite(t); due {
				tasks, writes = append(tasks, t), append(writes, w)
			}
		}
		ready, unprepared = nil, nil
		for i, result := range d.store.Write(ctx, writes) {
			t := tasks[i]
			if result.Lost != "" {
				d.report.Lost = append(d.report.Lost, Notice{t.StreamDay, "Valkey has lost: " + result.Lost})
			}
			switch {
			case result.Err != nil:
				d.fail(result.Err)
			case result.Verdict == store.Sealed:
				late = append(late, d.nextDay(t))
			case result.Verdict == store.Rebased && result.Stored != "":
				t.from.Base, t.from.saved, t.origin = result.Stored, time.Time{}, inLedger
				ready = append(ready, t)
			case result.Verdict == store.Rebased:
				// The base is gone. A peer may have counted more than this Follower
				// knows, so read the stored checkpoint.
				t.from.saved, t.origin = time.Time{}, lostFromLedger
				unprepared = append(unprepared, t)
			case result.Verdict == store.Stale:
				t.from.Receipt, t.from.saved, t.newEpoch = result.Receipt, time.Time{}, true
				ready = append(ready, t)
			default:
				d.reportWritten(t)
				t.to.Receipt = result.Receipt
				written = append(written, t)
			}
		}
	}
	d.saveCheckpoints(ctx, written)
	return late
}

func (d *delivery) nextDay(t *task) *update {
	t.Day = d.store.NextDay(t.Day)
	return t.update
}

// buildWrite adds a task's points to its base. The write is not due if they add
// nothing to what Valkey has lately taken.
func (d *delivery) buildWrite(t *task) (w store.Write, due bool) {
	b, err := parseBase(t.from.Base, t.Day)
	if err != nil {
		d.fail(fmt.Errorf("%w: key %s holds a damaged base: %w", store.ErrBadKey, d.store.Keys(t.Engine, t.Day).Ledger, err))
		return w, false
	}
	t.from.Progress = b.progress() // a peer's base comes without it
	if t.newEpoch && t.origin == earlierDays && !t.neverCounted {
		b.lostAt = t.points[0].at
	}
	acked := b.dayTotals()

	w = store.Write{Stream: t.Stream, Day: t.Day, Sure: true, Receipt: t.from.Receipt}
	if t.origin == inLedger {
		w.OldBase = t.from.Base
	}
	var effects effect
	for minute, points := range t.byMinute() {
		for _, p := range points {
			effects |= b.add(p, t.Day)
		}
		totals := b.dayTotals()
		w.Steps = append(w.Steps, store.Step{Minute: minute, Totals: schema.Pack(totals[:])})
	}
	if effects == 0 && d.now.Sub(t.from.saved) < store.ResendEvery {
		return w, false
	}
	acked.Raise(new(b.presumed.Above(&b.baseline)))
	t.to = b.checkpoint(t.Day)
	w.Acked, w.Base = schema.Pack(acked[:]), t.to.Base
	t.missing, t.uncertain = schema.MissingCounters(uint64(b.seen)), effects.uncertainty()
	return w, true
}

// reportWritten adds what a task's successful write held back or left out.
func (d *delivery) reportWritten(t *task) {
	if t.missing != nil {
		d.report.Held = append(d.report.Held, Held{t.Stream, t.missing})
	}
	if t.uncertain != "" {
		d.report.Uncertain = append(d.report.Uncertain, Notice{t.StreamDay, t.uncertain})
	}
}

// saveCheckpoints copies the bases that were written to Valkey and to the cache.
func (d *delivery) saveCheckpoints(ctx context.Context, written []*task) {
	if len(written) == 0 {
		return
	}
	stored := make([]*store.StoredCheckpoint, len(written))
	for i, t := range written {
		stored[i] = &store.StoredCheckpoint{Stream: t.Stream, Checkpoint: t.to}
	}
	d.store.WriteCheckpoints(ctx, d.now, stored)
	for i, t := range written {
		latest := checkpoint{Checkpoint: t.to}
		if d.fail(stored[i].Err); stored[i].Err == nil {
			latest.saved = d.now
		}
		d.cache.put(t.Stream, latest, d.now)
	}
}
