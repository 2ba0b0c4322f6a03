package dashboard

import (
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
)

const day = 24 * time.Hour

// A window is the stretch of time that a chart spans, in steps of an hour or a
// day. It ends with the step that holds now.
type window struct {
	from, to time.Time
	step     time.Duration
}

// dayStart returns the start of the first of the n days that end with now's.
func dayStart(now time.Time, n int) time.Time {
	y, m, d := now.Date()
	return store.Layout{Location: now.Location()}.Day(time.Date(y, m, d+1-n, 12, 0, 0, 0, now.Location()))
}

func lastDays(now time.Time, n int) window {
	return window{dayStart(now, n), dayStart(now, 0), day}
}

func lastHours(now time.Time, n int) window {
	today := dayStart(now, 1)
	to := today.Add(now.Sub(today).Truncate(time.Hour) + time.Hour)
	return window{to.Add(-time.Duration(n) * time.Hour), to, time.Hour}
}

func (w window) hourly() bool { return w.step == time.Hour }

// position returns how far into w a time is, from 0 to 1.
func (w window) position(t time.Time) float64 {
	return min(1, t.Sub(w.from).Seconds()/w.to.Sub(w.from).Seconds())
}

// name writes the step that starts at t.
func (w window) name(t time.Time) string {
	if w.hourly() {
		return t.Format("Mon 2 Jan 15:04")
	}
	return t.Format("Mon 2 Jan")
}

// ticks returns a few labels for the time axis, at round times.
func (w window) ticks() (ticks []tick) {
	if w.hourly() && w.to.Sub(w.from) <= day {
		for t := w.from; t.Before(w.to); t = t.Add(time.Hour) {
			if t.Hour()%6 == 0 {
				ticks = append(ticks, tick{percent(w.position(t)), t.Format("15:04")})
			}
		}
		return ticks
	}
	const most = 4
	days, last := int(w.to.Sub(w.from).Round(day)/day), w.to.Add(-1)
	every := (days + most - 1) / most
	for n := 1 + every/3; n <= days; n += every {
		t := dayStart(last, n)
		at := t
		if !w.hourly() {
			at = t.Add(day / 2) // under the day's point
		}
		ticks = append(ticks, tick{percent(w.position(at)), t.Format("2 Jan")})
	}
	return ticks
}
