// Package follower delivers the totals that other processes export to Valkey
// exactly once. It works out through Valkey where each of their days began.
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

// A Follower delivers the totals of other processes, which it knows only from
// their exported points. All that it must remember is in Valkey, so it may
// restart, and several may share a stream. It is safe for concurrent use.
//
// On a stream's first point of a day, it seals the stream's previous day, and
// counts the new day from the sealed mark. What a late point adds to a sealed
// day counts towards the next.
type Follower struct {
	store store.Store
	memos memos
}

// New returns a Follower that writes to s.
func New(s store.Store) *Follower { return &Follower{store: s} }

// NewBatch returns an empty batch for points that arrived at now.
func (f *Follower) NewBatch(now time.Time) *Batch {
	return &Batch{layout: f.store.Layout, now: now, index: map[streamDay]*sample{}}
}

// A Gap is a stream whose totals are held back until it has shown every counter.
type Gap struct {
	store.Stream
	Missing []string // the counters' names
}

// Write delivers a batch. An error that wraps [store.ErrBadKey] means that all
// else was delivered. After any other, the same points may safely be written
// again, in a new batch.
func (f *Follower) Write(ctx context.Context, b *Batch) ([]Gap, error) {
	r := run{Follower: f, now: b.now}
	// Earlier days go first, since a later one seals them.
	rest := slices.SortedStableFunc(slices.Values(b.samples), func(x, y *sample) int { return x.Day.Compare(y.Day) })
	for len(rest) > 0 && (r.err == nil || errors.Is(r.err, store.ErrBadKey)) {
		n := 1
		for n < len(rest) && rest[n].Day.Equal(rest[0].Day) {
			n++
		}
		rest = append(r.writeDay(ctx, rest[:n]), rest[n:]...)
	}
	return r.gaps, r.err
}

// A run is one call of Write.
type run struct {
	*Follower
	now  time.Time
	gaps []Gap
	err  error // the worst so far
}

func (r *run) fail(err error) { r.err = store.Worse(r.err, err) }

// A job is a sample on its way to Valkey.
type job struct {
	*sample
	memo
	missing []string // the counters that its stream has yet to show
}

// writeDay writes samples of one day. It returns those that found the day
// sealed, moved to the next.
func (r *run) writeDay(ctx context.Context, samples []*sample) (late []*sample) {
	var jobs, baseless []*job
	for _, s := range samples {
		if j := (&job{sample: s, memo: r.memos.get(s.Stream, s.Day)}); j.base != "" {
			jobs = append(jobs, j)
		} else {
			baseless = append(baseless, j)
		}
	}
	jobs = append(jobs, r.findBases(ctx, samples[0].Day, baseless)...)

	// A job goes round again only when a peer has changed its base meanwhile.
	for len(jobs) > 0 {
		var writes []store.Write
		var sent []*job
		for _, j := range jobs {
			if w, due := r.prepare(j); due {
				writes, sent = append(writes, w), append(sent, j)
			}
		}
		jobs = nil
		for i, result := range r.store.Write(ctx, writes) {
			switch j, w := sent[i], writes[i]; {
			case result.Err != nil:
				r.fail(result.Err)
			case result.Verdict == store.Rebased:
				j.memo = memo{base: result.Stored}
				jobs = append(jobs, j)
			case result.Verdict == store.Sealed:
				j.Day = r.store.NextDay(j.Day)
				late = append(late, j.sample)
			default:
				r.memos.put(j.Stream, j.Day, memo{base: w.Base, totals: w.Steps[0].Totals, receipt: result.Receipt, written: r.now})
				if j.missing != nil && j.Engine != roll {
					r.gaps = append(r.gaps, Gap{j.Stream, j.missing})
				}
			}
		}
	}
	return late
}

// prepare returns a job's write, unless Valkey has lately taken the same.
func (r *run) prepare(j *job) (w store.Write, due bool) {
	b, ok := parseBase(j.base)
	if !ok {
		r.fail(fmt.Errorf("%w: key %s holds a damaged base", store.ErrBadKey, r.store.Keys(j.Engine, j.Day).Ledger))
		return w, false
	}
	totals, changed := b.take(j.sample)
	acked := schema.RowOf(j.totals)
	totals.Raise(&acked)
	if totals == acked && !changed && r.now.Sub(j.written) < store.ResendEvery {
		return w, false
	}
	j.missing = schema.MissingCounters(uint64(b.seen))
	w = store.Write{
		Stream: j.Stream, Day: j.Day, Acked: j.totals, Receipt: j.receipt, Base: j.base,
		Steps: []store.Step{{Minute: int(max(j.at.Sub(j.Day), 0) / time.Minute), Totals: schema.Pack(totals[:])}},
	}
	if changed {
		w.OldBase, w.Base = j.base, b.String()
	}
	return w, true
}
