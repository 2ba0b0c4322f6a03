package stats

import (
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
)

// dayFields are the detail key's fields that every read takes.
var dayFields = []string{store.VersionField, store.DayField}

// A plan says which fields to read for one day, of any engine.
type plan struct {
	start        time.Time
	detailFields []string // dayFields, and then the hours from firstHour on
	minuteFields []string // the minutes from firstMinute on

	firstHour, firstMinute int // counted from start
}

// planDays returns a plan for each of q's days, earliest first.
func planDays(layout store.Layout, q Query) []plan {
	// The window of minutes ends one ahead of Last, for a writer whose clock is a
	// little fast.
	minutesTo := q.Last.Truncate(time.Minute).Add(2 * time.Minute)
	minutesFrom := q.Last.Add(-store.KeptMinutes * time.Minute)
	if q.Since.After(minutesFrom) {
		minutesFrom = q.Since
	}

	plans := make([]plan, max(1, q.Days))
	start, end := layout.Day(q.Last), layout.NextDay(q.Last)
	for i := range plans {
		p := plan{start: start, detailFields: slices.Clip(dayFields)}
		if i < q.HourDays {
			if q.Since.After(start) {
				p.firstHour = int(q.Since.Sub(start) / time.Hour)
			}
			for n := p.firstHour; time.Duration(n)*time.Hour < end.Sub(start); n++ {
				p.detailFields = append(p.detailFields, store.HourField(n))
			}
			p.firstMinute = max(0, int(minutesFrom.Sub(start)/time.Minute))
			for n := p.firstMinute; n < int(min(end.Sub(start), minutesTo.Sub(start))/time.Minute); n++ {
				p.minuteFields = append(p.minuteFields, store.MinuteField(n))
			}
		}
		plans[i] = p
		start, end = layout.PreviousDay(start), start
	}
	slices.Reverse(plans)
	return plans
}
