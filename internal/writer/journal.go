package writer

import (
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// A journal splits lifetime totals into days, and remembers how much of each
// day Valkey has. It holds one row for each stream and day, so an outage grows
// no queue.
type journal struct {
	layout  store.Layout
	born    time.Time // no Follower has seen a day that ended before
	streams map[store.Stream]*stream
}

type stream struct {
	id       store.Stream
	lifetime schema.Row
	days     []*day // earliest first
}

type day struct {
	start  time.Time
	totals schema.Row
	hour   int          // of the latest growth
	hours  []store.Step // the totals by the end of earlier hours, until acknowledged
	opened bool         // the day before is sealed
	stuck  bool         // the last write met a bad key
	dirty  bool         // totals has grown since it was acknowledged

	acked      string
	ackedCalls int64
	receipt    store.Receipt
	doubted    bool // Valkey may have lost even what it acknowledged
	unsure     bool // a write beyond acked may have been applied
}

func (j *journal) observe(at time.Time, totals iter.Seq2[store.Stream, *schema.Row]) {
	start := j.layout.Day(at)
	for id, lifetime := range totals {
		s := j.streams[id]
		if s == nil {
			s = &stream{id: id}
			j.streams[id] = s
		}
		if growth := lifetime.Above(&s.lifetime); growth != (schema.Row{}) {
			s.lifetime.Raise(lifetime)
			d := s.day(start)
			d.opened = d.opened || start.Before(j.born)
			d.grow(int(at.Sub(start)/time.Minute), &growth)
		}
	}
}

func (s *stream) day(start time.Time) *day {
	i, found := slices.BinarySearchFunc(s.days, start, func(d *day, t time.Time) int { return d.start.Compare(t) })
	if !found {
		s.days = slices.Insert(s.days, i, &day{start: start})
		if i > 0 {
			s.days[i-1].doubted = true // about to be sealed, after which nothing can restore it
		}
	}
	return s.days[i]
}

func (d *day) grow(hour int, growth *schema.Row) {
	if hour > d.hour {
		if d.dirty {
			short := d.totals.WithoutBuckets()
			d.hours = append(d.hours, store.Step{Minute: d.hour, Totals: schema.Pack(short[:])})
		}
		d.hour = hour
	}
	for c, n := range growth {
		d.totals[c] = schema.Add(d.totals[c], n)
	}
	d.dirty = true
}

// A parcel is a day as it stood when it was sent.
type parcel struct {
	stream *stream
	day    *day
	totals string
	calls  int64
	hours  int
}

// pending returns a write for each day that has grown and, with all, for each
// recent one.
func (j *journal) pending(now time.Time, all bool) (writes []store.Write, sent []parcel) {
	yesterday := j.layout.PreviousDay(now)
	for _, s := range j.streams {
		// The last two stay whatever their date, in case the clock is set back.
		for len(s.days) > 2 && !s.days[0].dirty {
			s.days = slices.Delete(s.days, 0, 1)
		}
		for _, d := range s.days {
			if !d.opened || !d.dirty && !d.doubted && (!all || d.start.Before(yesterday)) {
				continue
			}
			totals := schema.Pack(d.totals[:])
			sent = append(sent, parcel{stream: s, day: d, totals: totals, calls: d.totals.Calls(), hours: len(d.hours)})
			writes = append(writes, store.Write{
				Stream: s.id, Day: d.start,
				Steps: append(slices.Clip(d.hours), store.Step{Minute: d.hour, Totals: totals}),
				Acked: d.acked, Receipt: d.receipt, Sure: !d.unsure,
			})
		}
	}
	return writes, sent
}

// settle takes the answers to pending's writes. It reports whether calls moved
// to another day, and the worst failure.
func (j *journal) settle(sent []parcel, results []store.Result) (carried bool, err error) {
	for i, p := range sent {
		d, r := p.day, results[i]
		d.doubted, d.stuck = r.Err != nil, errors.Is(r.Err, store.ErrBadKey)
		switch {
		case r.Err != nil:
			d.unsure = d.unsure || p.totals != d.acked && !r.Refused
			err = store.Worse(err, r.Err)
		case r.Verdict == store.Sealed:
			carried = j.carry(p.stream, d, r.Stored) || carried
		default:
			d.acked, d.ackedCalls, d.receipt, d.unsure = p.totals, p.calls, r.Receipt, false
			d.hours = slices.Delete(d.hours, 0, p.hours)
			d.dirty = schema.Pack(d.totals[:]) != p.totals
		}
	}
	return carried, err
}

// carry moves to the next day whatever a sealed day's mark lacks. A Follower
// that saw the same stream sealed it, and counts the next day from that mark.
func (j *journal) carry(s *stream, d *day, mark string) bool {
	counted, acked := schema.RowOf(mark), schema.RowOf(d.acked)
	counted.Raise(&acked)
	rest := d.totals.Above(&counted)
	d.acked, d.ackedCalls, d.hours, d.dirty = schema.Pack(d.totals[:]), d.totals.Calls(), nil, false
	if rest == (schema.Row{}) {
		return false
	}
	next := s.day(j.layout.NextDay(d.start))
	next.grow(0, &rest)
	next.unsure = true
	return true
}

// backlog returns the calls not yet acknowledged, and whether anything is not.
func (j *journal) backlog() (calls int64, dirty bool) {
	for _, s := range j.streams {
		for _, d := range s.days {
			if d.dirty {
				calls, dirty = calls+d.totals.Calls()-d.ackedCalls, true
			}
		}
	}
	return calls, dirty
}
