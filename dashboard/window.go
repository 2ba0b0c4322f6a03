package dashboard

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
)

const (
	day = 24 * time.Hour

	maxDays       = 90
	maxHourlyDays = 7 // longer periods are charted by day
	recentHours   = store.KeptMinutes / 60
)

// A window is the period that a chart and its totals span, in steps of a minute,
// an hour or a day.
type window struct {
	from, to time.Time
	step     time.Duration
}

// dayStart returns the start of the first of the n days that end with now's.
func dayStart(now time.Time, n int) time.Time {
	y, m, d := now.Date()
	return store.Layout{Location: now.Location()}.Day(time.Date(y, m, d+1-n, 12, 0, 0, 0, now.Location()))
}

// lastDays returns the n calendar days that end with today.
func lastDays(now time.Time, n int) window {
	w := window{dayStart(now, n), dayStart(now, 0), day}
	if n <= maxHourlyDays {
		w.step = time.Hour
	}
	return w
}

// lastMinutes returns all the minutes that are kept, up to the current one.
func lastMinutes(now time.Time) window {
	to := now.Truncate(time.Minute).Add(time.Minute)
	return window{to.Add(-store.KeptMinutes * time.Minute), to, time.Minute}
}

// parsePeriod reads the period of an engine's page.
func parsePeriod(query url.Values, now time.Time) (window, bool) {
	if query.Has("minutes") {
		return lastMinutes(now), true
	}
	days, err := strconv.Atoi(cmp.Or(query.Get("days"), "7"))
	return lastDays(now, days), err == nil && days >= 1 && days <= maxDays
}

func (w window) days() int { return int(w.to.Sub(w.from).Round(day) / day) }

// Query returns the parameter that parsePeriod reads as w.
func (w window) Query() url.Values {
	if w.step == time.Minute {
		return url.Values{"minutes": {""}}
	}
	return url.Values{"days": {strconv.Itoa(w.days())}}
}

// Span names the window, as in "14 days".
func (w window) Span() string {
	switch {
	case w.step == time.Minute:
		return fmt.Sprint(recentHours, " hours")
	case w.days() == 1:
		return "Today"
	default:
		return fmt.Sprint(w.days(), " days")
	}
}

// Step names the window's step.
func (w window) Step() string {
	return map[time.Duration]string{time.Minute: "minute", time.Hour: "hour", day: "day"}[w.step]
}

// position returns how far into w a time is, from 0 to 1.
func (w window) position(t time.Time) float64 {
	return min(1, t.Sub(w.from).Seconds()/w.to.Sub(w.from).Seconds())
}

// name writes the step that starts at t.
func (w window) name(t time.Time) string {
	if w.step == day {
		return t.Format("Mon 2 Jan")
	}
	return t.Format("Mon 2 Jan 15:04")
}

// ticks returns a few labels for the time axis, at round times.
func (w window) ticks() (ticks []tick) {
	if w.step != day && w.days() <= 1 {
		for t := w.from; t.Before(w.to); t = t.Add(w.step) {
			if t.Minute() == 0 && (w.step == time.Minute || t.Hour()%6 == 0) {
				ticks = append(ticks, tick{percent(w.position(t)), t.Format("15:04")})
			}
		}
		return ticks
	}
	const most = 4
	every := (w.days() + most - 1) / most
	for n := 1 + every/3; n <= w.days(); n += every {
		t := dayStart(w.to.Add(-1), n)
		ticks = append(ticks, tick{percent(w.position(t.Add(day / 2))), t.Format("2 Jan")})
	}
	return ticks
}

// clock writes t as briefly as it can be told from now.
func clock(t, now time.Time) string {
	if t.Format(time.DateOnly) == now.In(t.Location()).Format(time.DateOnly) {
		return t.Format("15:04")
	}
	return t.Format("Mon 2 Jan 15:04")
}
