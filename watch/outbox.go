package watch

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/printable"
)

const (
	// While only a few subjects change within a digestGap, each notice is posted at
	// once. Beyond that, the notices that gather after a post share the next: a digest.
	few       = 3
	digestGap = 2 * time.Minute
	outageGap = 5 * time.Second // before a digest that has a new outage

	// An outage is wide while posts have named this many engines that failed for one
	// reason within a minute. Quieter engines are found later, and recover later, so
	// further notices about a wide outage gather for a digestGap.
	wide = 10
)

// A notice is the part of a [Change] that a post needs.
type notice struct {
	Subject string    `json:"subject"`
	Time    time.Time `json:"time"`
	Kind    Kind      `json:"kind"`
	Name    string    `json:"name,omitzero"`
	Reason  string    `json:"reason,omitzero"`
	Text    string    `json:"text"`
}

// enqueue adds a change to the outbox. If the webhook has been failing for long,
// a subject's latest start and end suffice.
func (all alarms) enqueue(subject string, c Change) {
	n := notice{Subject: subject, Time: c.Time.UTC(), Kind: c.Kind, Name: printable.Text(c.Engine), Text: c.Text}
	a := all[subject]
	if c.Kind == Degraded {
		n.Reason, a.Reason = c.Incident.Reason, c.Incident.Reason
	}
	a.Unsent, a.Revised = slices.Concat(a.Unsent[max(0, len(a.Unsent)-1):], []notice{n}), revision(a.Revised)
	all[subject] = a
}

func (all alarms) dequeue(sent []notice) {
	for _, n := range sent {
		a := all[n.Subject]
		a.Unsent, a.Revised = slices.DeleteFunc(slices.Clone(a.Unsent), func(m notice) bool { return m.Time.Equal(n.Time) }), revision(a.Revised)
		all[n.Subject] = a
	}
}

// nextPost returns the notices of the post after the one at last, earliest first,
// and when it is due.
func (all alarms) nextPost(last, now time.Time) (batch []notice, due time.Time) {
	var changing int   // subjects with a recent or unsent notice
	var posted []alarm // raised, and already posted
	for _, a := range all {
		if batch = append(batch, a.Unsent...); len(a.Unsent) > 0 || now.Sub(a.Told) < digestGap {
			changing++
		}
		if a.Raised && len(a.Unsent) == 0 {
			posted = append(posted, a)
		}
	}
	slices.SortFunc(batch, func(a, b notice) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Subject, b.Subject)) })
	isNews := func(n notice) bool { return !all[n.Subject].isOfWideOutage(posted) }
	switch {
	case len(batch) == 0:
		return nil, now
	case !slices.ContainsFunc(batch, isNews):
		return batch, batch[0].Time.Add(digestGap)
	case changing <= few:
		return batch[:1], now
	case slices.ContainsFunc(batch, func(n notice) bool { return n.Kind == Degraded && isNews(n) }):
		return batch, last.Add(outageGap)
	default:
		return batch, last.Add(digestGap)
	}
}

// isOfWideOutage reports whether enough of the posted alarms have a's reason and start.
func (a alarm) isOfWideOutage(posted []alarm) bool {
	var alike int
	for _, p := range posted {
		if p.Reason == a.Reason && p.Start.Sub(a.Start).Abs() <= time.Minute {
			if alike++; alike == wide {
				return true
			}
		}
	}
	return false
}
