package writer

import (
	"cmp"
	"crypto/rand"
	"iter"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// maxMinuteSteps bounds the minutes that all streams together keep apart during
// an outage, at about 150 bytes each. Up to 2,000 streams keep all 180 minutes
// that Valkey would, and 10,000 streams keep 37.
const maxMinuteSteps = 2_000 * store.KeptMinutes

// A journal splits lifetime totals into days and minutes, and remembers how much
// of each day Valkey has. It does no I/O.
type journal struct {
	layout  store.Layout
	born    time.Time // when the Writer started; a day already under way then needs no opening
	streams map[store.Stream]*stream
}

// A stream is one engine's days under one writer id.
type stream struct {
	id        store.Stream
	lifetime  schema.Row // the totals so far, all of which have been added to some day
	days      []*day     // earliest first
	forgotten time.Time  // the latest day that has been dropped from days
}

// observe adds what each stream has grown by to the day and minute that hold at.
func (j *journal) observe(at time.Time, totals iter.Seq2[store.Stream, *schema.Row]) {
	start := j.layout.Day(at)
	minute := int(at.Sub(start) / time.Minute)
	for id, lifetime := range totals {
		s := j.streams[id]
		if s == nil {
			s = &stream{id: id}
			j.streams[id] = s
		}
		if growth := lifetime.Above(&s.lifetime); growth != (schema.Row{}) {
			s.lifetime.Raise(lifetime)
			keptMinutes := min(store.KeptMinutes, 1+maxMinuteSteps/len(j.streams))
			j.day(s, start).grow(minute, &growth, keptMinutes)
		}
	}
}

// day returns a stream's day, which it adds if need be.
func (j *journal) day(s *stream, start time.Time) *day {
	i, found := slices.BinarySearchFunc(s.days, start, func(d *day, t time.Time) int { return d.start.Compare(t) })
	if found {
		return s.days[i]
	}
	d := &day{start: start, writer: s.id.Writer}
	switch {
	case !start.After(s.forgotten):
		// The clock was set back. Valkey may hold a mark for this day that we no
		// longer know, and it would swallow totals that start again from zero.
		d.writer, d.phase = d.writer+"."+rand.Text()[:8], due
	case start.Before(j.born):
		d.phase = due
	}
	if i > 0 {
		s.days[i-1].makeDue() // it is about to be sealed, after which nothing can restore it
	}
	if i > 1 {
		s.days[i-2].coarsen(0) // its minutes are long past
	}
	s.days = slices.Insert(s.days, i, d)
	return d
}

// An inFlight is a write whose answer is awaited.
type inFlight struct {
	stream  *stream
	day     *day
	totals  string
	changes int
}

// pending returns a write for each day that is due and, with resend, for each
// recent one.
func (j *journal) pending(now time.Time, resend bool) (writes []store.Write, sent []inFlight) {
	yesterday := j.layout.PreviousDay(now)
	for _, s := range j.streams {
		// The last two stay whatever their date, since the clock may be wrong.
		for len(s.days) > 2 && len(s.days[0].steps) == 0 && s.days[0].start.Before(yesterday) {
			if s.days[0].start.After(s.forgotten) {
				s.forgotten = s.days[0].start
			}
			s.days = slices.Delete(s.days, 0, 1)
		}
		for _, d := range s.days {
			// A day that has outlived its TTL is meant to be gone.
			recent := !d.start.Before(yesterday) && now.Sub(d.grownAt) < j.layout.TTL
			if d.phase == due || d.phase == blocked || d.phase == written && resend && recent {
				w := d.write(s.id.Engine)
				writes, sent = append(writes, w), append(sent, inFlight{s, d, w.Steps[len(w.Steps)-1].Totals, d.changes})
			}
		}
	}
	return writes, sent
}

// settle applies the results of pending's writes. It reports whether there is now
// more to send, and the worst failure.
func (j *journal) settle(sent []inFlight, results []store.Result) (more bool, err error) {
	for i, w := range sent {
		r, introduced := results[i], w.day.introduced()
		w.day.receipt = cmp.Or(r.Receipt, w.day.receipt)
		switch {
		case r.Err != nil:
			w.day.fail(w.totals, r)
			err = store.Worse(err, r.Err)
		case r.Disposition == store.Sealed:
			more = j.carry(w.stream, w.day, schema.RowOf(r.Stored)) || more
		case !introduced:
			more = true
		default:
			w.day.acknowledge(w.totals, w.changes)
		}
	}
	return more, err
}

// carry moves the calls above a sealed day's mark to the next day, which is counted
// from that mark. It reports whether there were any.
func (j *journal) carry(s *stream, d *day, mark schema.Row) bool {
	totals, acked := schema.RowOf(d.totals()), schema.RowOf(d.acked)
	mark.Raise(&acked)
	rest := totals.Above(&mark)
	counted := totals.Above(&rest)
	d.acknowledge(schema.Pack(counted[:]), d.changes)
	if rest == (schema.Row{}) {
		return false
	}
	next := j.day(s, j.layout.NextDay(d.start))
	next.grow(0, &rest, store.KeptMinutes)
	next.offered = next.totals() // a Follower may have written these calls there already
	return true
}

// backlog returns the calls not yet acknowledged, and whether anything is not.
func (j *journal) backlog() (calls int64, unwritten bool) {
	for _, s := range j.streams {
		for _, d := range s.days {
			calls, unwritten = calls+d.backlog(), unwritten || len(d.steps) > 0
		}
	}
	return calls, unwritten
}
