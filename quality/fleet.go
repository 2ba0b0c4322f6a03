package quality

import (
	"maps"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// A history is one engine's days, earliest first.
type history struct {
	engine string
	days   []*stats.Day

	callsPerDay, callsPerHour float64 // medians, of the periods that have calls
}

// A fleet is every engine's history up to now.
type fleet struct {
	now, hoursFrom time.Time
	engines        []*history // in order of name
	days, hours    []beat     // earliest first
}

// A beat is a day or an hour in which some engine had calls. Where there is no
// beat the stats have a gap, which is no engine's fault.
type beat struct {
	start   time.Time
	slot    int // the weekday of a day, or the hour of an hour
	weekday time.Weekday
	passed  float64 // how much of the period lies before now, up to 1

	// pace is the typical engine's calls, as a share of its median. It stands
	// for the time of day, a holiday, and the part of the period that has passed.
	pace float64
}

// A period is one engine's part of a beat.
type period struct {
	*beat
	day      *stats.Day    // nil if the engine has no stats for the day
	hour     *stats.Counts // nil for a day, and for an hour without calls
	made     int64         // calls
	expected float64       // calls, at the fleet's pace; zero if made may fall short of the truth
}

func newFleet(days []stats.Day, now time.Time, keepDays, keepHours int) *fleet {
	f := &fleet{now: now, hoursFrom: now.Add(-time.Duration(keepHours) * day)}
	from := now.Add(-time.Duration(keepDays) * day)
	byName := map[string]*history{}
	for i := range days {
		d := &days[i]
		if !d.Start.Before(now) {
			continue
		}
		h := byName[d.Engine]
		if h == nil {
			h = &history{engine: d.Engine}
			byName[d.Engine] = h
		}
		if !d.Start.Before(from) && d.Queries > 0 {
			h.days = append(h.days, d)
		}
	}

	var dayPulse, hourPulse pulse
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		h := byName[name]
		slices.SortFunc(h.days, func(a, b *stats.Day) int { return a.Start.Compare(b.Start) })
		for _, d := range h.days {
			dayPulse.add(d.Start, d.Queries)
			for _, hour := range f.hoursOf(d) {
				hourPulse.add(hour.Start, hour.Calls())
			}
		}
		h.callsPerDay, h.callsPerHour = dayPulse.endEngine(), hourPulse.endEngine()
		f.engines = append(f.engines, h)
	}
	f.days, f.hours = dayPulse.beats(now, day), hourPulse.beats(now, time.Hour)
	return f
}

// hoursOf returns those of d's hours that are to be judged.
func (f *fleet) hoursOf(d *stats.Day) []stats.Hour {
	if d.Detail == nil || d.Start.Before(f.hoursFrom) {
		return nil
	}
	hours := d.Detail.Hours
	for len(hours) > 0 && !hours[len(hours)-1].Start.Before(f.now) {
		hours = hours[:len(hours)-1]
	}
	return hours
}

// periods appends h's part of every beat since its first, to days and to hours.
func (f *fleet) periods(h *history, days, hours []period) (_, _ []period) {
	left, hourBeats := h.days, f.hours
	for i := range f.days {
		p := period{beat: &f.days[i], expected: f.days[i].pace * h.callsPerDay}
		var mine []stats.Hour
		for len(left) > 0 && left[0].Start.Equal(p.start) {
			p.day, p.made, mine, left = left[0], left[0].Queries, f.hoursOf(left[0]), left[1:]
		}
		if p.day != nil || len(days) > 0 {
			days = append(days, p)
		}

		// Hours say nothing of silence when another tracker made many of the
		// day's calls, or when they were lost.
		callsPerHour := h.callsPerHour
		if p.day != nil && !hoursCover(p.day) {
			callsPerHour = 0
		}
		for ; len(hourBeats) > 0 && (i+1 == len(f.days) || hourBeats[0].start.Before(f.days[i+1].start)); hourBeats = hourBeats[1:] {
			q := period{beat: &hourBeats[0], expected: hourBeats[0].pace * callsPerHour}
			for ; len(mine) > 0 && !mine[0].Start.After(q.start); mine = mine[1:] {
				q.hour, q.made = &mine[0].Counts, mine[0].Calls()
			}
			if q.hour != nil || len(hours) > 0 {
				hours = append(hours, q)
			}
		}
	}
	return days, hours
}

func hoursCover(d *stats.Day) bool {
	var calls int64
	if d.Detail != nil {
		for i := range d.Detail.Hours {
			calls += d.Detail.Hours[i].Calls()
		}
	}
	return calls >= d.Queries-d.Queries/10
}
