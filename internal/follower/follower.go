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
// base is stored in the day's ledger, and replaced by compare-and-swap in the
// script that counts the calls. So a Follower may restart, and several may share
// a stream.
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
	"strings"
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

// A Report lists what an operator should know about a write.
type Report struct {
	Held      []Notice // the stream counts nothing until it has sent every required counter
	Lost      []Notice // Valkey had lost some of the day's data, now restored as far as possible
	Uncertain []Notice // some calls may have been left out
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
	for len(pending) > 0 && !store.IsOutage(d.err) {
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

// A job is an update on its way to Valkey.
type job struct {
	*update
	from checkpoint       // the base to add the points to
	to   store.Checkpoint // the base with the points added

	origin origin // of from.Base

	// neverCounted is whether the stream is known to have counted nothing on
	// this day. It matters only if the ledger, which would tell, is lost.
	neverCounted bool
	// newEpoch is whether Valkey has answered that the day's ledger was once lost.
	newEpoch bool

	// The missing counters and the uncertainty, to report if the write succeeds.
	held, uncertain string
}

// An origin says whether a job's base is in the day's ledger.
type origin uint8

const (
	earlierDays    origin = iota // not yet: it was derived from earlier days
	inLedger                     // yes, unless a peer has replaced it
	lostFromLedger               // no longer: only a checkpoint is left
)

// writeDay writes updates of one day. It returns those that came too late for
// that day, moved to the next.
func (d *delivery) writeDay(ctx context.Context, updates []*update) (late []*update) {
	var ready, unprepared, written []*job
	for _, u := range updates {
		j := &job{update: u, from: d.cache.get(u.Stream)}
		if j.from.Day.Equal(u.Day) {
			j.origin = inLedger
			ready = append(ready, j)
		} else {
			unprepared = append(unprepared, j)
		}
	}
	for attempt := 0; len(ready)+len(unprepared) > 0; attempt++ {
		if attempt == maxAttempts {
			d.fail(errors.New("a ledger keeps changing under other writers"))
			break
		}
		jobs, writes := []*job{}, []store.Write{}
		for _, j := range append(ready, d.findBases(ctx, unprepared)...) {
			if j.from.Day.After(j.Day) {
				late = append(late, d.nextDay(j))
			} else if w, due := d.buildWrite(j); due {
				jobs, writes = append(jobs, j), append(writes, w)
			}
		}
		ready, unprepared = nil, nil
		for i, result := range d.store.Write(ctx, writes) {
			j := jobs[i]
			if result.Lost != "" {
				d.report.Lost = append(d.report.Lost, Notice{j.StreamDay, "Valkey has lost: " + result.Lost})
			}
			switch {
			case result.Err != nil:
				d.fail(result.Err)
			case result.Disposition == store.Sealed:
				late = append(late, d.nextDay(j))
			case result.Disposition == store.Rebased && result.Stored != "":
				j.from.Base, j.from.saved, j.origin = result.Stored, time.Time{}, inLedger
				ready = append(ready, j)
			case result.Disposition == store.Rebased:
				// The base is gone. A peer may have counted more than this Follower
				// knows, so read the stored checkpoint.
				j.from.saved, j.origin = time.Time{}, lostFromLedger
				unprepared = append(unprepared, j)
			case result.Disposition == store.Stale:
				j.from.Receipt, j.from.saved, j.newEpoch = result.Receipt, time.Time{}, true
				ready = append(ready, j)
			default:
				d.reportWritten(j)
				j.to.Receipt = result.Receipt
				written = append(written, j)
			}
		}
	}
	d.saveCheckpoints(ctx, written)
	return late
}

func (d *delivery) nextDay(j *job) *update {
	j.Day = d.store.NextDay(j.Day)
	return j.update
}

// buildWrite adds a job's points to its base. If they change nothing, the write is
// due only once every store.ResendEvery, to restore what Valkey may have lost.
func (d *delivery) buildWrite(j *job) (w store.Write, due bool) {
	b, err := parseBase(j.from.Base, j.Day)
	if err != nil {
		d.fail(fmt.Errorf("%w: key %s holds a damaged base: %w", store.ErrBadKey, d.store.Keys(j.Engine, j.Day).Ledger, err))
		return w, false
	}
	j.from.Progress = b.progress() // a peer's base comes without it
	if b.seen == 0 {
		b.seen = hasCredits // a new base has ignored nothing
	}
	if j.newEpoch && j.origin == earlierDays && !j.neverCounted {
		b.lostAt = j.points[0].at
	}
	acked := b.dayTotals()

	w = store.Write{Stream: j.Stream, Day: j.Day, Sure: true, Receipt: j.from.Receipt}
	if j.origin == inLedger {
		w.OldBase = j.from.Base
	}
	var effects effect
	for minute, points := range j.byMinute() {
		for _, p := range points {
			effects |= b.add(p, j.Day)
		}
		totals := b.dayTotals()
		w.Steps = append(w.Steps, store.Step{Minute: minute, Totals: schema.Pack(totals[:])})
	}
	if effects == 0 && d.now.Sub(j.from.saved) < store.ResendEvery {
		return w, false
	}
	acked.Raise(new(b.presumed.Above(&b.baseline)))
	b.seen |= hasCredits
	j.to = b.checkpoint(j.Day)
	w.Acked, w.Base = schema.Pack(acked[:]), j.to.Base
	j.held, j.uncertain = strings.Join(schema.MissingCounters(uint64(b.seen)), ", "), effects.uncertainty()
	return w, true
}

// reportWritten adds what a job's successful write held back or left out.
func (d *delivery) reportWritten(j *job) {
	if j.held != "" {
		d.report.Held = append(d.report.Held, Notice{j.StreamDay, "it lacks series of " + j.held + "; unless batching split the request, " +
			"a view, a filter or a cardinality limit drops them, or the app does not send zeros"})
	}
	if j.uncertain != "" {
		d.report.Uncertain = append(d.report.Uncertain, Notice{j.StreamDay, j.uncertain})
	}
}

// saveCheckpoints copies the bases that were written to Valkey and to the cache.
func (d *delivery) saveCheckpoints(ctx context.Context, written []*job) {
	stored := make([]*store.StoredCheckpoint, len(written))
	for i, j := range written {
		stored[i] = &store.StoredCheckpoint{Stream: j.Stream, Checkpoint: j.to}
	}
	d.store.WriteCheckpoints(ctx, d.now, stored)
	for i, j := range written {
		latest := checkpoint{Checkpoint: j.to}
		if d.fail(stored[i].Err); stored[i].Err == nil {
			latest.saved = d.now
		}
		d.cache.put(j.Stream, latest, d.now)
	}
}
