package writer

import (
	"context"
	"errors"
	"slices"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// A Follower of the same stream may have seen more of a day than the Writer did.
// So a Writer opens a day as a Follower does: it seals the day before, and counts
// from the sealed mark.
type opening struct {
	stream *stream
	day    *day
}

// openings returns each stream's next unopened day, once earlier days are written.
func (j *journal) openings() (due []opening, previous []store.StreamDay) {
	for _, s := range j.streams {
		i := slices.IndexFunc(s.days, func(d *day) bool { return !d.opened })
		if i >= 0 && !slices.ContainsFunc(s.days[:i], func(d *day) bool { return (d.dirty || d.doubted) && !d.stuck }) {
			due = append(due, opening{s, s.days[i]})
			previous = append(previous, store.StreamDay{Stream: s.id, Day: j.layout.PreviousDay(s.days[i].start)})
		}
	}
	return due, previous
}

// open reports whether it opened any day.
func (w *Writer) open(ctx context.Context) (opened bool, err error) {
	w.mu.Lock()
	due, previous := w.journal.openings()
	w.mu.Unlock()
	if len(due) == 0 {
		return false, nil
	}
	seals := w.store.Seal(ctx, previous)

	w.mu.Lock()
	defer w.mu.Unlock()
	for i, o := range due {
		// A damaged yesterday must not hold up today.
		if seals[i].Err != nil && !errors.Is(seals[i].Err, store.ErrBadKey) {
			err = store.Worse(err, seals[i].Err)
			continue
		}
		if seals[i].Base != "" { // only a Follower stores one
			o.deduct(schema.RowOf(seals[i].Mark))
		}
		o.day.opened, opened = true, true
	}
	return opened, err
}

// deduct takes from the day, and from what follows, the calls that only the
// previous day's mark has.
func (o opening) deduct(mark schema.Row) {
	s := o.stream
	i := slices.Index(s.days, o.day)
	excess := mark
	if i > 0 && o.day.start.Sub(s.days[i-1].start).Hours() <= store.MaxHours {
		excess = mark.Above(&s.days[i-1].totals)
	}
	for _, d := range s.days[i:] {
		if excess != (schema.Row{}) {
			d.totals, excess, d.hours = d.totals.Above(&excess), excess.Above(&d.totals), nil
		}
	}
	for c, n := range excess {
		s.lifetime[c] = schema.Add(s.lifetime[c], n)
	}
}
