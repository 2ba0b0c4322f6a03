package dashboard

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/quality"
)

const (
	day = 24 * time.Hour

	maxDays       = 90
	maxHourlyDays = 7 // longer periods are charted by day
)

// A window is the period that a chart and its totals span, in steps of a minute,
// an hour or a day.
type window struct {
	from, now, to time.Time
	step          time.Duration
}

// dayStart returns the start of the first of the n days that end with now's.
func dayStart(now time.Time, n int) time.Time {
	y, m, d := now.Date()
	return store.Layout{Location: now.Location()}.Date(y, m, d+1-n)
}

// lastDays returns the n calendar days that end with today.
func lastDays(now time.Time, n int) window {
	w := window{dayStart(now, n), now, dayStart(now, 0), day}
	if n <= maxHourlyDays {
		w.step = time.Hour
	}
	return w
}

// lastMinutes returns the minutes that overlap the last three hours, as a
// [stats.Reader] reads them. The first and the last overlap only in part.
func lastMinutes(now time.Time) window {
	current := now.Truncate(time.Minute)
	return window{current.Add(-store.KeptMinutes * time.Minute), now, current.Add(time.Minute), time.Minute}
}

// periods returns the windows that an engine's page has tabs for, shortest first.
func periods(now time.Time) []window {
	return []window{lastMinutes(now), lastDays(now, 1), lastDays(now, 7), lastDays(now, 30), lastDays(now, maxDays)}
}

// periodOf returns the shortest of the periods that shows how an incident began.
func periodOf(incident *quality.Incident, now time.Time) (w window) {
	for _, w = range periods(now) {
		if incident.Start.After(w.from) {
			break
		}
	}
	return w
}

// parsePeriod reads the period of an engine's page. The default is a week or, if
// the engine has an open incident, the period that shows it best.
func parsePeriod(query url.Values, open *quality.Incident, now time.Time) (w window, ok bool) {
	switch {
	case query.Has("minutes"):
		return lastMinutes(now), true
	case open != nil && !query.Has("days"):
		return periodOf(open, now), true
	}
	days, err := strconv.Atoi(cmp.Or(query.Get("days"), "7"))
	return lastDays(now, days), err == nil && days >= 1 && days <= maxDays
}

func (w window) days() int { return int(w.to.Sub(w.from).Round(day) / day) }

// url returns the address of an engine's page that parsePeriod reads as w.
func (w window) url(engine string) string {
	if w.step == time.Minute {
		return "?engine=" + url.QueryEscape(engine) + "&minutes="
	}
	return fmt.Sprintf("?days=%d&engine=%s", w.days(), url.QueryEscape(engine))
}

// Span names the window, as in "14 days".
func (w window) Span() string {
	switch {
	case w.step == time.Minute:
		return fmt.Sprint(store.KeptMinutes/60, " hours")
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

// Over returns a phrase such as "over 14 days".
func (w window) Over() string {
	if span := w.Span(); span != "Today" {
		return "over " + span
	}
	return "today"
}

// IsUnfinished reports whether the step that starts at t is still running.
func (w window) IsUnfinished(t time.Time) bool {
	if w.step == day { // a day has 23 or 25 hours when the clocks change
		return !t.Before(dayStart(w.now, 1))
	}
	return t.Add(w.step).After(w.now)
}

// During writes when an incident lasted, with each date that is needed.
func (w window) During(i quality.Incident) string {
	if i.Open() {
		return clock(i.Start, w.now) + " to now"
	}
	return clock(i.Start, w.now) + " to " + clock(printable.CeilMinute(i.End), i.Start)
}

// name writes the step that starts at t.
func (w window) name(t time.Time) string {
	name := t.Format(dayLayout)
	if w.step != day {
		name += t.Format(" 15:04")
	}
	if w.IsUnfinished(t) {
		name += " (unfinished)"
	}
	return name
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
