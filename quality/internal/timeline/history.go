// Package timeline turns an engine's stored days into one timeline of minutes,
// hours and days, and defines the figures of each period. It judges no engine.
package timeline

import (
	"slices"
	"sort"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/stats"
)

// How much of the past a [History] holds.
const (
	Day         = 24 * time.Hour
	HistoryDays = 42
	HourDays    = 15
)

// Within returns those of days, which are in order, that began in the HistoryDays before now.
func Within(days []*stats.Day, now time.Time) []*stats.Day {
	at := func(d *stats.Day, t time.Time) int { return d.Start.Compare(t) }
	first, _ := slices.BinarySearchFunc(days, now.Add(-HistoryDays*Day), at)
	end, _ := slices.BinarySearchFunc(days, now, at)
	return days[first:end]
}

// nextDay returns the start of the day after t's, in t's time zone.
func nextDay(t time.Time) time.Time { return store.Layout{Location: t.Location()}.NextDay(t) }

// A Resolution says whether a period is a minute, an hour or a day.
type Resolution uint8

// The resolutions, finest first.
const (
	ByMinute Resolution = iota
	ByHour
	ByDay

	NumResolutions = iota
)

// WholeDay is the Hour of a period that is a day.
const WholeDay = 24

// A Period is a minute, an hour or a day, or the start of one.
type Period struct {
	Start      time.Time
	Length     time.Duration
	Resolution Resolution
	Weekday    time.Weekday
	Hour       uint8 // of the clock
	Date       int32 // the same for all periods of one day
}

// End returns the first instant after p.
func (p *Period) End() time.Time { return p.Start.Add(p.Length) }

// An Entry is one engine's calls in a period.
type Entry struct {
	Period
	Tally
	Counts *stats.Counts
}

// A History is one engine's entries, earliest first. Its memory is reused from
// one engine to the next.
type History struct {
	By [NumResolutions][]*Entry

	// Timeline has every call once, in the shortest period that is known for it:
	// old days, then hours, then the latest minutes.
	Timeline []*Entry

	// TotalsOnly says that the latest calls are not all in the detail, so that
	// empty answers cannot be told from the others.
	TotalsOnly bool

	// Chained says that package fallback has asked the engine.
	Chained bool

	entries []Entry // the memory behind By and Timeline
}

// Load fills h with one engine's days, which are in order, as they stood at now.
func (h *History) Load(days []*stats.Day, now time.Time) {
	days = Within(days, now)
	h.Timeline, h.TotalsOnly, h.Chained = h.Timeline[:0], false, false
	for r := range h.By {
		h.By[r] = h.By[r][:0]
	}
	room := len(days)
	for i, d := range days {
		if d.Detail != nil {
			room += 1 + 2*len(d.Detail.Hours) + len(d.Detail.Minutes)
			h.Chained = h.Chained || d.Detail.Chained != stats.ChainResults{} || d.Detail.Backup.Calls > 0
		}
		h.TotalsOnly = h.TotalsOnly || i >= len(days)-2 && !detailed(d)
	}
	h.entries = slices.Grow(h.entries[:0], room)
	for date, d := range days {
		h.addDay(d, int32(date), now)
	}
}

func detailed(d *stats.Day) bool {
	return d.Detail != nil && covers(float64(d.Detail.Calls()), float64(d.Queries))
}

func (h *History) addDay(d *stats.Day, date int32, now time.Time) {
	whole := h.add(Period{d.Start, nextDay(d.Start).Sub(d.Start), ByDay, d.Start.Weekday(), WholeDay, date})
	whole.Counts = whole.SetDay(&d.Totals, d.Detail)
	if d.Detail == nil || now.Sub(d.Start) > HourDays*Day {
		h.Timeline = append(h.Timeline, whole)
		return
	}

	addPart := func(r Resolution, start time.Time, length time.Duration, counts *stats.Counts) {
		hour := min(max(int(start.Sub(d.Start)/time.Hour), 0), 23)
		if whole.Length != Day { // daylight saving begins or ends, so the slower way is needed
			hour = start.Hour()
		}
		e := h.add(Period{start, length, r, whole.Weekday, uint8(hour), date})
		e.Counts = counts
		e.Set(counts)
	}
	// Calls after now are taken out of the day and the hour that hold them.
	hours, minutes := len(h.By[ByHour]), len(h.By[ByMinute])
	for i := range d.Detail.Hours {
		if hour := &d.Detail.Hours[i]; hour.Start.Before(now) {
			addPart(ByHour, hour.Start, time.Hour, &hour.Counts)
		} else {
			whole.takeOut(&hour.Counts)
		}
	}
	for i := range d.Detail.Minutes {
		if minute := &d.Detail.Minutes[i]; minute.Start.Before(now) {
			addPart(ByMinute, minute.Start, time.Minute, &minute.Counts)
		} else if n := len(h.By[ByHour]); n > hours && minute.Start.Before(h.By[ByHour][n-1].End()) {
			h.By[ByHour][n-1].takeOut(&minute.Counts)
			whole.takeOut(&minute.Counts)
		}
	}
	h.extendTimeline(whole, h.By[ByHour][hours:], h.By[ByMinute][minutes:])
}

func (h *History) add(p Period) *Entry {
	h.entries = h.entries[:len(h.entries)+1]
	e := &h.entries[len(h.entries)-1]
	e.Period = p
	h.By[p.Resolution] = append(h.By[p.Resolution], e)
	return e
}

// takeOut removes some of e's calls, and leaves the stored counts as they are.
func (e *Entry) takeOut(counts *stats.Counts) {
	var part Tally
	part.Set(counts)
	for f, r := range part.Of {
		e.Of[f] = e.Of[f].Minus(r)
	}
	e.Of[Traffic].N = 1 // traffic is a count, and not a mean
	e.Calls, e.Hard, e.Gated, e.Paused = e.Calls-part.Calls, e.Hard-part.Hard, e.Gated-part.Gated, e.Paused-part.Paused
	e.Counts = new(*e.Counts)
	e.Counts.Sub(counts)
}

// extendTimeline adds one day to the timeline.
func (h *History) extendTimeline(whole *Entry, hours, minutes []*Entry) {
	if len(minutes) == 0 && (len(hours) == 0 || !covers(callsIn(hours), whole.Calls)) {
		// Nothing says whether the calls that the hours lack came before or after them.
		h.Timeline = append(h.Timeline, whole)
		return
	}
	parts := hours
	if len(hours) == 0 {
		parts = minutes
	}
	if !covers(callsIn(parts), whole.Calls) {
		h.addRest(whole, parts)
	}
	for _, hour := range hours {
		n := sort.Search(len(minutes), func(i int) bool { return !minutes[i].Start.Before(hour.End()) })
		if n == 0 {
			h.Timeline = append(h.Timeline, hour)
			continue
		}
		// The hour in which the minutes begin has lost its first ones, however few.
		expiring := minutes[0] == h.By[ByMinute][0] && minutes[0].Start.After(hour.Start) && n < len(minutes)
		if calls := callsIn(minutes[:n]); !covers(calls, hour.Calls) || expiring && calls < hour.Calls {
			h.addRest(hour, minutes[:n])
		}
		h.Timeline, minutes = append(h.Timeline, minutes[:n]...), minutes[n:]
	}
	h.Timeline = append(h.Timeline, minutes...)
}

// addRest adds to the timeline the calls of whole that its parts lack: those of
// minutes that have expired, or of a writer that keeps no such parts.
func (h *History) addRest(whole *Entry, parts []*Entry) {
	h.entries = append(h.entries, *whole)
	rest := &h.entries[len(h.entries)-1]
	rest.takeOut(Sum(parts))
	if before := parts[0].Start.Sub(rest.Start); before > 0 {
		rest.Length = before
	}
	h.Timeline = append(h.Timeline, rest)
}

// covers reports whether part is all of whole, but for the few calls that can
// arrive between reading the one and the other.
func covers(part, whole float64) bool { return part >= 0.9*whole }

func callsIn(entries []*Entry) (calls float64) {
	for _, e := range entries {
		calls += e.Calls
	}
	return calls
}

// Between returns the entries of the timeline that overlap the time from start
// to end. A zero end means up to now.
func (h *History) Between(start, end time.Time) []*Entry {
	entries := h.Timeline
	if !end.IsZero() {
		entries = entries[:sort.Search(len(entries), func(i int) bool { return !entries[i].Start.Before(end) })]
	}
	first := len(entries)
	for first > 0 && entries[first-1].End().After(start) {
		first--
	}
	return entries[first:]
}

// Sum returns the counts behind entries.
func Sum(entries []*Entry) *stats.Counts {
	var sum stats.Counts
	for _, e := range entries {
		sum.Add(e.Counts)
	}
	return &sum
}
