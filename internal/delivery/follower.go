package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// A Follower delivers the totals of other processes, which it knows only from
// their exported points. All that it must remember is in Valkey, so it may
// restart, and several may share a stream. It is safe for concurrent use.
//
// On a stream's first point of a day, it seals the stream's previous day, and
// counts the new day from the sealed mark. Late points for a sealed day are
// ignored, since their calls arrive again in the new day's totals.
type Follower struct {
	store store.Store
	now   func() time.Time

	mu    sync.Mutex
	memos map[streamDay]memo
	swept time.Time
}

// A memo is what the last write left in Valkey. It saves round trips, and
// restores the day if Valkey loses it.
type memo struct {
	base, totals string
	receipt      store.Receipt
	sealed       bool
	written      time.Time
}

// Memos cost about 700 bytes each, and are dropped as instances go away.
const (
	memoLife = 15 * time.Minute
	maxMemos = 200_000
)

// NewFollower returns a Follower that writes to s.
func NewFollower(s store.Store) *Follower {
	return &Follower{store: s, now: time.Now, memos: map[streamDay]memo{}}
}

// NewBatch returns an empty batch.
func (f *Follower) NewBatch() *Batch {
	return &Batch{layout: f.store.Layout, now: f.now(), index: map[streamDay]*sample{}}
}

// Write delivers as much of a batch as it can. An error that wraps
// [store.ErrBadKey] means that all else was delivered. After any other, the
// same points may safely be written again.
func (f *Follower) Write(ctx context.Context, b *Batch) (err error) {
	// Earlier days go first, since a later one seals them.
	slices.SortStableFunc(b.samples, func(x, y *sample) int { return x.Day.Compare(y.Day) })
	for rest := b.samples; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].Day.Equal(rest[0].Day) {
			n++
		}
		err, rest = worse(err, f.writeDay(ctx, b.now, rest[:n])), rest[n:]
	}
	return err
}

// A job is a sample on its way to Valkey.
type job struct {
	*sample
	memo
}

func (f *Follower) writeDay(ctx context.Context, now time.Time, samples []*sample) error {
	var jobs, baseless []*job
	for _, s := range samples {
		j := &job{s, f.recall(s.key(s.Day))}
		if j.sealed {
			continue
		}
		jobs = append(jobs, j)
		if j.base == "" {
			baseless = append(baseless, j)
		}
	}
	err := f.findBases(ctx, now, baseless)
	jobs = slices.DeleteFunc(jobs, func(j *job) bool { return j.base == "" })

	// A round is repeated only when a peer changed the base meanwhile.
	for range 8 {
		if len(jobs) == 0 {
			return err
		}
		var failed error
		jobs, failed = f.send(ctx, now, jobs)
		err = worse(err, failed)
	}
	return worse(err, errors.New("other Collectors keep changing a stream's base"))
}

// send makes one write for each job with news, and returns the jobs to repeat.
func (f *Follower) send(ctx context.Context, now time.Time, jobs []*job) (again []*job, err error) {
	var writes []store.Write
	var sent []*job
	for _, j := range jobs {
		b, ok := parseBase(j.base)
		if !ok {
			err = worse(err, fmt.Errorf("%w: key %s holds a damaged base", store.ErrBadKey, f.store.Keys(j.Engine, j.Day).Ledger))
			continue
		}
		totals, extended := b.subtract(j.cells)
		before := unpack(j.totals)
		totals.Raise(&before)
		if totals == before && !extended && now.Sub(j.written) < resendEvery {
			continue
		}
		w := store.Write{
			Stream: j.Stream, Day: j.Day, Acked: j.totals, Receipt: j.receipt, Base: j.base,
			Steps: []store.Step{{Hour: int(j.at.Sub(j.Day) / time.Hour), Totals: schema.Pack(totals[:])}},
		}
		if extended {
			w.OldBase, w.Base = j.base, b.String()
		}
		writes, sent = append(writes, w), append(sent, j)
	}

	for i, r := range f.store.Write(ctx, writes) {
		j, w := sent[i], writes[i]
		switch {
		case r.Err != nil:
			err = worse(err, r.Err)
		case r.Verdict == store.Rebased:
			j.memo = memo{base: r.Stored}
			again = append(again, j)
		default:
			m := memo{base: w.Base, totals: w.Steps[0].Totals, receipt: r.Receipt, written: now}
			if r.Verdict == store.Sealed {
				m = memo{base: j.base, totals: r.Stored, sealed: true, written: now}
			}
			f.remember(j.key(j.Day), m)
		}
	}
	return again, err
}

// findBases gives each job of one day its base, by sealing earlier days until
// one has a base to build on.
func (f *Follower) findBases(ctx context.Context, now time.Time, jobs []*job) (err error) {
	if len(jobs) == 0 {
		return nil
	}
	today := jobs[0].Day
	yesterday := f.store.PreviousDay(today)
	marks := make(map[*job][]string, len(jobs)) // of the days sealed so far
	settle := func(j *job, b *base) {
		for _, mark := range marks[j] {
			day := unpack(mark)
			b.advance(&day)
		}
		j.base = b.String()
	}

	for day := yesterday; len(jobs) > 0; day = f.store.PreviousDay(day) {
		days := make([]store.StreamDay, len(jobs))
		for i, j := range jobs {
			days[i] = store.StreamDay{Stream: j.Stream, Day: day}
		}
		// An empty ledger proves nothing once it could have expired.
		last := now.Sub(f.store.PreviousDay(day)) > store.LedgerTTL-maxSkew
		var older []*job
		for i, seal := range f.store.Seal(ctx, days) {
			j := jobs[i]
			if seal.Err != nil {
				err = worse(err, seal.Err)
				continue
			}
			known := f.recall(j.key(day))
			mark, written := unpack(seal.Mark), unpack(known.totals)
			if seal.Base == "" || seal.Lost {
				mark.Raise(&written)
			}
			marks[j] = append(marks[j], schema.Pack(mark[:]))

			switch b, ok := parseBase(cmp.Or(seal.Base, known.base)); {
			case ok:
				settle(j, b)
			case seal.Lost:
				j.base = newBase(today.Unix()).String()
			case j.began >= yesterday.Unix():
				settle(j, newBase(yesterday.Unix()))
			case j.began >= day.Unix() || last:
				j.base = newBase(yesterday.Unix()).String()
			default:
				older = append(older, j)
			}
		}
		jobs = older
	}
	return err
}

func (f *Follower) recall(key streamDay) memo {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.memos[key]
}

func (f *Follower) remember(key streamDay, m memo) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m.written.Sub(f.swept) > resendEvery {
		maps.DeleteFunc(f.memos, func(_ streamDay, old memo) bool { return m.written.Sub(old.written) > memoLife })
		f.swept = m.written
	}
	if _, known := f.memos[key]; known || len(f.memos) < maxMemos {
		f.memos[key] = m
	}
}
