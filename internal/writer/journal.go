package writer

import (
	"cmp"
	"crypto/rand"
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

// observe adds what a stream has grown by to the day and minute that hold at.
func (j *journal) observe(at time.Time, id store.Stream, lifetime *schema.Row) {
	s := j.streams[id]
	if s == nil && *lifetime != (schema.Row{}) {
		s = &stream{id: id}
		j.streams[id] = s
	}
	if s == nil || *lifetime == s.lifetime { // every reading brings the idle engines too
		return
	}
	growth := lifetime.Above(&s.lifetime)
	if growth == (schema.Row{}) {
		return
	}
	s.lifetime.Raise(lifetime)
	start, keptMinutes := j.layout.Day(at), min(store.KeptMinutes, 1+maxMinuteSteps/len(j.streams))
	j.day(s, start).grow(int(at.Sub(start)/time.Minute), &growth, keptMinutes)
}

// day returns a stream's day, which it adds if need be.
func (j *journal) day(s *stream, start time.Time) *day {
	i, found := slices.BinarySearchFunc(s.days, start, func(d *day, t time.Time) int { return d.start.Compare(t) })
	if found {
		return s.days[i]
	}
	d := &day{stream: s, start: start, writer: s.id.Writer}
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

// pending returns the days that are due and, with resend, the recent ones, and a write for each.
func (j *journal) pending(now time.Time, resend bool) (days []*day, writes []store.Write) {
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
				days, writes = append(days, d), append(writes, d.write())
			}
		}
	}
	return days, writes
}

// settle applies the result of a day's write, and reports whether there is now more to send.
func (j *journal) settle(d *day, w store.Write, r store.Result) (more bool) {
	sent, introduced := w.Steps[len(w.Steps)-1].Totals, d.introduced()
	d.receipt = cmp.Or(r.Receipt, d.receipt)
	switch {
	case r.Err != nil:
		d.fail(sent, r)
	case r.Disposition == store.Sealed:
		return j.carry(d, schema.RowOf(r.Stored))
	case introduced:
		d.acknowledge(sent)
	default:
		return true
	}
	return false
}

// backlog returns the calls not yet acknowledged, and whether anything is not.
func (j *journal) backlog() (calls int64, unwritten bool) {
	for _, s := range j.streams {
		for _, d := range s.days {
			if len(d.steps) > 0 {
				acked := schema.RowOf(d.acked)
				calls, unwritten = calls+d.totals().Calls()-acked.Calls(), true
			}
		}
	}
	return calls, unwritten
}
