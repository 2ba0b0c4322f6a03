package quality

import (
	"maps"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

const day = 24 * time.Hour

// byEngine returns each engine's days that began before now, earliest first, and
// the engines' names in order.
func byEngine(days []stats.Day, now time.Time) (map[string][]*stats.Day, []string) {
	engines := map[string][]*stats.Day{}
	for i := range days {
		if d := &days[i]; d.Start.Before(now) {
			engines[d.Engine] = append(engines[d.Engine], d)
		}
	}
	for _, days := range engines {
		slices.SortFunc(days, func(a, b *stats.Day) int { return a.Start.Compare(b.Start) })
	}
	return engines, slices.Sorted(maps.Keys(engines))
}

// within returns those of days, which are in order, that began in the
// HistoryDays before now.
func within(days []*stats.Day, now time.Time) []*stats.Day {
	at := func(d *stats.Day, t time.Time) int { return d.Start.Compare(t) }
	first, _ := slices.BinarySearchFunc(days, now.Add(-HistoryDays*day), at)
	end, _ := slices.BinarySearchFunc(days, now, at)
	return days[first:end]
}

// A resolution is the length of a period.
type resolution uint8

const (
	byMinute resolution = iota
	byHour
	byDay

	numResolutions = iota
)

func (r resolution) length() time.Duration { return [...]time.Duration{time.Minute, time.Hour, day}[r] }

// A period is a minute, an hour or a day.
type period struct {
	start      time.Time
	resolution resolution
	weekday    uint8
	hour       uint8 // of the clock; wholeDay for a day
	date       int32 // tells the periods of one day from those of another
}

const wholeDay = 24

func (p *period) end() time.Time {
	if p.resolution == byDay {
		return p.start.AddDate(0, 0, 1)
	}
	return p.start.Add(p.resolution.length())
}

// An entry is one engine's calls in a period.
type entry struct {
	period
	tally
	counts *stats.Counts // of a minute or an hour
	day    *stats.Day    // of a day
}

// A history is one engine's entries, earliest first. It is reused from one
// engine to the next.
type history struct {
	by [numResolutions][]*entry

	// timeline has every call once, in the shortest period that is known for it:
	// old days, then hours, then the latest minutes.
	timeline []*entry

	// sixFields says that the latest calls are not all in the detail, so that
	// empty answers cannot be told from the others.
	sixFields bool

	entries []entry // what the others point into
}

// load fills h with days, which are in order, as they stood at now.
func (h *history) load(days []*stats.Day, now time.Time) {
	h.timeline, h.sixFields = h.timeline[:0], false
	for r := range h.by {
		h.by[r] = h.by[r][:0]
	}
	room := 0
	for i, d := range days {
		if room++; d.Detail != nil {
			room += 1 + 2*len(d.Detail.Hours) + len(d.Detail.Minutes)
		}
		if i >= len(days)-2 && (d.Detail == nil || !covers(float64(d.Detail.Calls()), float64(d.Queries))) {
			h.sixFields = true
		}
	}
	h.entries = slices.Grow(h.entries[:0], room)
	for date, d := range days {
		h.addDay(d, int32(date), now)
	}
}

func (h *history) addDay(d *stats.Day, date int32, now time.Time) {
	whole := h.add(period{start: d.Start, resolution: byDay, weekday: uint8(d.Start.Weekday()), hour: wholeDay, date: date})
	whole.day, whole.counts = d, nil
	whole.setDay(&d.Totals, d.Detail)
	if d.Detail == nil || now.Sub(d.Start) > HourDays*day {
		h.timeline = append(h.timeline, whole)
		return
	}

	hours, minutes := len(h.by[byHour]), len(h.by[byMinute])
	clockHour := clock(d.Start)
	addPart := func(r resolution, start time.Time, counts *stats.Counts) {
		e := h.add(period{start: start, resolution: r, weekday: whole.weekday, hour: uint8(clockHour(start)), date: date})
		e.day, e.counts = nil, counts
		e.set(counts)
	}
	// What came after now is taken out of the day and the hour that hold it.
	var later tally
	for i := range d.Detail.Hours {
		if hour := &d.Detail.Hours[i]; hour.Start.Before(now) {
			addPart(byHour, hour.Start, &hour.Counts)
		} else {
			later.set(&hour.Counts)
			whole.sub(&later)
		}
	}
	for i := range d.Detail.Minutes {
		if minute := &d.Detail.Minutes[i]; minute.Start.Before(now) {
			addPart(byMinute, minute.Start, &minute.Counts)
		} else if n := len(h.by[byHour]); n > hours && minute.Start.Before(h.by[byHour][n-1].end()) {
			later.set(&minute.Counts)
			h.by[byHour][n-1].sub(&later)
			whole.sub(&later)
		}
	}
	h.extendTimeline(whole, h.by[byHour][hours:], h.by[byMinute][minutes:])
}

// clock returns a quick way to tell the hour of the clock on the day from start.
func clock(start time.Time) func(time.Time) int {
	if start.Hour() != 0 || start.Add(day).Hour() != 0 { // daylight saving begins or ends
		return time.Time.Hour
	}
	first := start.Unix()
	return func(t time.Time) int { return min(max(int((t.Unix()-first)/3600), 0), 23) }
}

func (h *history) add(p period) *entry {
	h.entries = h.entries[:len(h.entries)+1]
	e := &h.entries[len(h.entries)-1]
	e.period = p
	h.by[p.resolution] = append(h.by[p.resolution], e)
	return e
}

// extendTimeline adds one day to the timeline.
func (h *history) extendTimeline(whole *entry, hours, minutes []*entry) {
	if len(minutes) == 0 && (len(hours) == 0 || !covers(callsIn(hours), whole.calls())) {
		// Nothing says whether the calls that the hours lack came before or after them.
		h.timeline = append(h.timeline, whole)
		return
	}
	if len(hours) == 0 {
		h.addRest(whole, minutes)
	} else {
		h.addRest(whole, hours)
	}
	for _, hour := range hours {
		n := 0
		for n < len(minutes) && minutes[n].start.Before(hour.end()) {
			n++
		}
		if n == 0 {
			h.timeline = append(h.timeline, hour)
			continue
		}
		h.addRest(hour, minutes[:n])
		h.timeline, minutes = append(h.timeline, minutes[:n]...), minutes[n:]
	}
	h.timeline = append(h.timeline, minutes...)
}

// addRest adds to the timeline the calls of whole that its parts lack: those of
// minutes that have expired, or of a writer that keeps no such parts.
func (h *history) addRest(whole *entry, parts []*entry) {
	if covers(callsIn(parts), whole.calls()) {
		return
	}
	h.entries = append(h.entries, *whole)
	rest := &h.entries[len(h.entries)-1]
	for _, part := range parts {
		rest.sub(&part.tally)
	}
	h.timeline = append(h.timeline, rest)
}

// covers reports whether part is all of whole, but for the few calls that can
// arrive between reading the one and the other.
func covers(part, whole float64) bool { return part >= 0.9*whole }

func callsIn(entries []*entry) (calls float64) {
	for _, e := range entries {
		calls += e.calls()
	}
	return calls
}

// between returns the entries of the timeline that overlap the time from start
// to end. A zero end means up to now.
func (h *history) between(start, end time.Time) []*entry {
	entries := h.timeline
	for len(entries) > 0 && !end.IsZero() && !entries[len(entries)-1].start.Before(end) {
		entries = entries[:len(entries)-1]
	}
	first := len(entries)
	for first > 0 && entries[first-1].end().After(start) {
		first--
	}
	return entries[first:]
}

// sum returns the counts behind entries.
func sum(entries []*entry) *stats.Counts {
	var total stats.Counts
	for _, e := range entries {
		if e.day != nil {
			counts := dayCounts(&e.day.Totals, e.day.Detail)
			total.Add(&counts)
		} else {
			total.Add(e.counts)
		}
	}
	return &total
}
