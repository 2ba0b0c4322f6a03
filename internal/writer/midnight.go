package writer

import (
	"slices"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// The process may also export to a Collector, whose Follower writes the same keys and
// ends a day at another call than the Writer does. They agree through the day's seal:
// whoever begins the next day seals this one, and both count on from the sealed mark.
// That mark may be above the Writer's totals (see open) or below them (see carry).

// unopened returns each stream's next unopened day, once earlier days are written,
// and the days to seal for them.
func (j *journal) unopened() (days []*day, previous []store.StreamDay) {
	for _, s := range j.streams {
		i := slices.IndexFunc(s.days, func(d *day) bool { return d.phase == unopened || d.phase == due })
		if i >= 0 && s.days[i].phase == unopened {
			days = append(days, s.days[i])
			previous = append(previous, store.StreamDay{Stream: s.id, Day: j.layout.PreviousDay(s.days[i].start)})
		}
	}
	return days, previous
}

// open takes the seal of the day before. It subtracts, from this day and later ones,
// the calls that a Follower has already counted there.
func (d *day) open(seal store.Seal) {
	d.phase = due
	if seal.Base == "" { // only a Follower stores one
		return
	}
	s, excess := d.stream, schema.RowOf(seal.Mark)
	i := slices.Index(s.days, d)
	if i > 0 && d.start.Sub(s.days[i-1].start).Hours() <= store.MaxHours {
		excess = excess.Above(s.days[i-1].totals())
	}
	for _, later := range s.days[i:] {
		totals := later.totals()
		if n := len(later.steps); n > 0 && excess != (schema.Row{}) {
			left := totals.Above(&excess) // these calls move to the last step's minute
			later.steps = later.steps[n-1:]
			later.steps[0].Totals = schema.Pack(left[:])
		}
		excess = excess.Above(totals)
	}
	s.lifetime.Add(&excess) // the rest has yet to be observed
}

// carry moves the calls above a sealed day's mark to the next day, and reports
// whether there were any.
func (j *journal) carry(d *day, mark schema.Row) bool {
	mark.Raise(new(schema.RowOf(d.acked)))
	rest := d.totals().Above(&mark)
	counted := d.totals().Above(&rest)
	d.steps = nil
	d.acknowledge(schema.Pack(counted[:]))
	if rest == (schema.Row{}) {
		return false
	}
	next := j.day(d.stream, j.layout.NextDay(d.start))
	next.grow(0, &rest, store.KeptMinutes)
	next.unsure = true // a Follower may have written these calls there already
	return true
}
