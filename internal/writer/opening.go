package writer

import (
	"slices"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// An opening is the start of a stream's day. The process may also export to a
// Collector that writes the same keys, and that has counted more calls on the day
// before than the Writer did. So a Writer opens a day as a Follower does: it seals
// the day before, and counts from the sealed mark.
type opening struct {
	stream *stream
	day    *day
}

// openings returns each stream's next unopened day, once earlier days are
// written, and the days to seal for them.
func (j *journal) openings() (ready []opening, previous []store.StreamDay) {
	for _, s := range j.streams {
		i := slices.IndexFunc(s.days, func(d *day) bool { return d.phase == unopened })
		if i >= 0 && !slices.ContainsFunc(s.days[:i], func(d *day) bool { return d.phase == due }) {
			ready = append(ready, opening{s, s.days[i]})
			previous = append(previous, store.StreamDay{Stream: s.id, Day: j.layout.PreviousDay(s.days[i].start)})
		}
	}
	return ready, previous
}

// open takes the answers to those seals, and reports whether it opened any day.
func open(ready []opening, seals []store.Seal) (opened bool, err error) {
	for i, o := range ready {
		// A damaged yesterday must not hold up today.
		if store.IsOutage(seals[i].Err) {
			err = store.Worse(err, seals[i].Err)
			continue
		}
		if seals[i].Base != "" { // only a Follower stores one
			o.deduct(schema.RowOf(seals[i].Mark))
		}
		o.day.phase, opened = due, true
	}
	return opened, err
}

// deduct subtracts, from this day and later ones, the calls that a Follower has
// already counted on the day before.
func (o opening) deduct(mark schema.Row) {
	s := o.stream
	i := slices.Index(s.days, o.day)
	excess := mark
	if i > 0 && o.day.start.Sub(s.days[i-1].start).Hours() <= store.MaxHours {
		totals := schema.RowOf(s.days[i-1].totals())
		excess = mark.Above(&totals)
	}
	for _, d := range s.days[i:] {
		excess = d.shrink(excess)
	}
	s.lifetime.Add(&excess) // the rest has yet to be observed
}
