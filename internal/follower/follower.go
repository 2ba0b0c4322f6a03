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

// Write delivers a batch, and uses it up. An error that wraps [store.ErrBadKey]
// means that all else was delivered. After any other, the same points may safely
// be written again, in a new batch. The report is valid even with an error.
func (f *Follower) Write(ctx context.Context, b *Batch) (Report, error) {
	d := delivery{Follower: f, Batch: b}
	for !b.Empty() && !store.IsOutage(d.err) {
		// Earlier days go first, since a later one seals them.
		jobs := b.takeEarliestDay()
		for _, j := range jobs {
			j.from = f.cache.get(j.Stream)
		}
		jobs = d.findBases(ctx, jobs)
		for attempt := 0; len(jobs) > 0 && attempt < maxAttempts; attempt++ {
			jobs = d.send(ctx, jobs)
		}
		if len(jobs) > 0 {
			d.fail(errors.New("a ledger keeps changing under other writers"))
		}
	}
	return d.report, d.err
}

// A delivery is one call of Write.
type delivery struct {
	*Follower
	*Batch
	report Report
	err    error // the worst so far
}

func (d *delivery) fail(err error) { d.err = store.Worse(d.err, err) }

// A job is one day of a stream's points, on its way to Valkey.
type job struct {
	store.StreamDay
	points []point    // by time
	from   checkpoint // the base to add the points to
	origin origin     // of from.Base

	// neverCounted is whether the stream is known to have counted nothing on
	// this day. It matters only if the ledger, which would tell, is lost.
	neverCounted bool
	// newEpoch is whether Valkey has answered that the day's ledger was once lost.
	newEpoch bool

	// The result of adding the points, which holds if the write succeeds.
	to     store.Checkpoint
	seen   seriesSet
	effect effect
}

// An origin says whether a job's base is in the day's ledger.
type origin uint8

const (
	inLedger       origin = iota // yes, unless a peer has replaced it
	earlierDays                  // not yet: it was derived from earlier days
	lostFromLedger               // no longer: the ledger was lost, and only a checkpoint is left
)

// send writes jobs that have their bases, and returns those to try again.
func (d *delivery) send(ctx context.Context, jobs []*job) (again []*job) {
	var sent, lost []*job
	var writes []store.Write
	for _, j := range jobs {
		if w, due := d.buildWrite(j); due {
			sent, writes = append(sent, j), append(writes, w)
		}
	}
	var written []store.Checkpoint
	for i, result := range d.store.Write(ctx, writes) {
		j := sent[i]
		j.from.saved = time.Time{} // so that another attempt is due
		if result.Lost != "" {
			d.report.Lost = append(d.report.Lost, Notice{j.StreamDay, "Valkey has lost: " + result.Lost})
		}
		switch {
		case result.Err != nil:
			d.fail(result.Err)
		case result.Disposition == store.Sealed:
			d.postpone(j)
		case result.Disposition == store.Rebased && result.Stored != "":
			j.from.Base, j.origin = result.Stored, inLedger
			again = append(again, j)
		case result.Disposition == store.Rebased:
			j.origin = lostFromLedger
			lost = append(lost, j)
		case result.Disposition == store.Stale:
			j.from.Receipt, j.newEpoch = result.Receipt, true
			again = append(again, j)
		default:
			d.reportWritten(j)
			j.to.Receipt = result.Receipt
			written = append(written, j.to)
		}
	}
	d.save(ctx, written)
	return append(again, d.findBases(ctx, lost)...)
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
		b.seen = hasCredits // a new base has no earlier days that lack those columns
	}
	if j.newEpoch && j.origin == earlierDays && !j.neverCounted {
		b.lostAt = j.points[0].at
	}
	acked := b.dayTotals()

	w = store.Write{Stream: j.Stream, Day: j.Day, Sure: true, Receipt: j.from.Receipt}
	if j.origin == inLedger {
		w.OldBase = j.from.Base
	}
	j.effect = unchanged
	for minute, points := range j.byMinute() {
		for _, p := range points {
			j.effect = max(j.effect, b.add(p, j.Day))
		}
		totals := b.dayTotals()
		w.Steps = append(w.Steps, store.Step{Minute: minute, Totals: schema.Pack(totals[:])})
	}
	if j.effect == unchanged && d.now.Sub(j.from.saved) < store.ResendEvery {
		return w, false
	}
	acked.Raise(new(b.presumed.Above(&b.baseline)))
	b.seen |= hasCredits
	j.to, j.seen = b.checkpoint(j.StreamDay), b.seen
	w.Acked, w.Base = schema.Pack(acked[:]), j.to.Base
	return w, true
}

// reportWritten adds what a job's successful write held back or left out.
func (d *delivery) reportWritten(j *job) {
	if missing := schema.MissingCounters(uint64(j.seen)); len(missing) > 0 {
		d.report.Held = append(d.report.Held, Notice{j.StreamDay, "it lacks series of " + strings.Join(missing, ", ") +
			"; unless batching split the request, a view, a filter or a cardinality limit drops them, or the app does not send zeros"})
	}
	if why, ok := uncertainties[j.effect]; ok {
		d.report.Uncertain = append(d.report.Uncertain, Notice{j.StreamDay, why})
	}
}

// save copies checkpoints to Valkey and to the cache.
func (d *delivery) save(ctx context.Context, checkpoints []store.Checkpoint) {
	saved := d.now
	if err := d.store.WriteCheckpoints(ctx, d.now, checkpoints); err != nil {
		d.fail(err)
		saved = time.Time{}
	}
	for _, c := range checkpoints {
		d.cache.put(c.Stream, checkpoint{c, saved}, d.now)
	}
}
