// Package timeline turns an engine's stored days into one timeline of minutes,
// hours and days, and defines the figures of each period. It judges no engine.
package timeline

import (
	"slices"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// How much of the past a [History] holds.
const (
	HistoryDays = 42
	HourDays    = 15
)

// An Entry is one engine's calls in a period.
type Entry struct {
	Period
	Tally
}

// A History is one engine's entries, earliest first.
type History struct {
	Days []*stats.Day // those that the entries come from
	By   [NumResolutions][]*Entry

	// Timeline has each call once, in the shortest period that is known for it:
	// old days, then hours, then the latest minutes.
	Timeline []*Entry

	// TotalsOnly says that the latest calls are not all in the detail, so that
	// empty answers cannot be told from the others.
	TotalsOnly bool

	// Chained says that package fallback has asked the engine.
	Chained bool

	// These hold the entries and each figure's samples, and outlive a Release.
	entries []Entry
	samples [numFigures][]Sample
}

// released keeps histories for their memory. Allocating it for every
// engine would make a check take half as long again.
var released = sync.Pool{New: func() any { return new(History) }}

// New returns the history of one engine's days, which are in order, as it stood at now.
func New(days []*stats.Day, now time.Time) *History {
	h := released.Get().(*History)
	*h = History{
		Days: Within(days, now), Timeline: h.Timeline[:0], entries: h.entries[:0], samples: h.samples,
		By: [...][]*Entry{h.By[ByMinute][:0], h.By[ByHour][:0], h.By[ByDay][:0]},
	}
	for i, d := range h.Days {
		h.addDay(d, now)
		h.TotalsOnly = h.TotalsOnly || i >= len(h.Days)-2 && !detailed(d)
		h.Chained = h.Chained || d.Detail != nil && (d.Detail.Chained != stats.ChainResults{} || d.Detail.Backup.Calls > 0)
	}
	return h
}

// Release lets [New] reuse h. Its entries, periods and samples must not be used again.
func (h *History) Release() { released.Put(h) }

// Within returns those of days, which are in order, that began in the HistoryDays before now.
func Within(days []*stats.Day, now time.Time) []*stats.Day {
	at := func(d *stats.Day, t time.Time) int { return d.Start.Compare(t) }
	first, _ := slices.BinarySearchFunc(days, now.Add(-HistoryDays*Day), at)
	end, _ := slices.BinarySearchFunc(days, now, at)
	return days[first:end]
}

// detailed reports whether d's detail has its calls, so that no other tracker wrote them.
func detailed(d *stats.Day) bool {
	return d.Detail != nil && covers(float64(d.Detail.Calls()), float64(d.Queries))
}

// covers reports whether part is all of whole, but for the few calls that can
// arrive between reading the one and the other.
func covers(part, whole float64) bool { return part >= 0.9*whole }

// addDay adds d and its parts. Calls after now are taken out of the day and the hour that hold them.
func (h *History) addDay(d *stats.Day, now time.Time) {
	whole := h.add(dayPeriod(d.Start))
	whole.Day, whole.Tally = &whole.Period, DayTally(&d.Totals, d.Detail)
	firstHour, firstMinute := len(h.By[ByHour]), len(h.By[ByMinute])
	if d.Detail != nil && now.Sub(d.Start) <= HourDays*Day {
		for i := range d.Detail.Hours {
			if hour := &d.Detail.Hours[i]; hour.Start.Before(now) {
				h.add(whole.part(ByHour, hour.Start, time.Hour)).set(&hour.Counts)
			} else {
				whole.takeOut(&hour.Counts)
			}
		}
		for i := range d.Detail.Minutes {
			if minute := &d.Detail.Minutes[i]; minute.Start.Before(now) {
				h.add(whole.part(ByMinute, minute.Start, time.Minute)).set(&minute.Counts)
			} else if n := len(h.By[ByHour]); n > firstHour && minute.Start.Before(h.By[ByHour][n-1].End()) {
				h.By[ByHour][n-1].takeOut(&minute.Counts)
				whole.takeOut(&minute.Counts)
			}
		}
	}
	hours, minutes := h.By[ByHour][firstHour:], h.By[ByMinute][firstMinute:]

	// Calls that writers sent again, after Valkey had lost its data, are in no hour. The
	// timeline leaves them out, or they would date an incident from midnight.
	switch {
	case len(minutes) == 0 && (len(hours) == 0 || !detailed(d)):
		// Nothing says whether another tracker's calls came before or after the hours.
		h.Timeline = append(h.Timeline, whole)
		return
	case !detailed(d) && len(hours) > 0:
		h.addRest(*whole, hours)
	case !detailed(d):
		h.addRest(*whole, minutes)
	}
	h.addHours(hours, minutes)
}

// add appends an entry to those of its resolution. The caller must set its tally.
func (h *History) add(p Period) *Entry {
	if len(h.entries) == cap(h.entries) {
		h.entries = make([]Entry, 0, 2*cap(h.entries)+16) // append would copy entries that are pointed to
	}
	h.entries = h.entries[:len(h.entries)+1]
	e := &h.entries[len(h.entries)-1]
	e.Period = p
	h.By[p.Resolution] = append(h.By[p.Resolution], e)
	return e
}

// addHours adds a day's hours to the timeline, or their minutes where they have any.
func (h *History) addHours(hours, minutes []*Entry) {
	for _, hour := range hours {
		own := Before(minutes, hour.End())
		if len(own) == 0 {
			h.Timeline = append(h.Timeline, hour)
			continue
		}
		// The hour in which the minutes begin has lost its first ones, however few.
		expiring := own[0] == h.By[ByMinute][0] && own[0].Start.After(hour.Start) && len(own) < len(minutes)
		if calls := callsIn(own); !covers(calls, hour.Calls) || expiring && calls < hour.Calls {
			h.addRest(*hour, own)
		}
		h.Timeline, minutes = append(h.Timeline, own...), minutes[len(own):]
	}
	h.Timeline = append(h.Timeline, minutes...)
}

// addRest adds to the timeline the calls of whole that its parts lack: those of
// minutes that have expired, or of a writer that keeps no such parts.
func (h *History) addRest(whole Entry, parts []*Entry) {
	whole.takeOut(CountsOf(parts))
	if before := parts[0].Start.Sub(whole.Start); before > 0 {
		whole.Length = before
	}
	h.Timeline = append(h.Timeline, &whole)
}

// Between returns the entries of the timeline that overlap the time from start
// to end. A zero end means up to now.
func (h *History) Between(start, end time.Time) []*Entry {
	entries := h.Timeline
	if !end.IsZero() {
		entries = Before(entries, end)
	}
	first := len(entries)
	for first > 0 && entries[first-1].End().After(start) {
		first--
	}
	return entries[first:]
}

// CountsOf returns the counts behind entries.
func CountsOf(entries []*Entry) *stats.Counts {
	var sum stats.Counts
	for _, e := range entries {
		sum.Add(e.Counts)
	}
	return &sum
}

// Sum adds up one ratio of each entry.
func Sum(entries []*Entry, of func(*Entry) Ratio) (sum Ratio) {
	for _, e := range entries {
		sum.Add(of(e))
	}
	return sum
}

func callsIn(entries []*Entry) float64 {
	return Sum(entries, func(e *Entry) Ratio { return Ratio{N: e.Calls} }).N
}
