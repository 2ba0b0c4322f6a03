package watch

import (
	"slices"
	"sort"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/stats"
)

// An engineHistory is one engine's part of a history. Snapshots share its days'
// details, so a Detail is replaced and never changed.
type engineHistory struct {
	days     []stats.Day // earliest first
	problems []stats.Problem
}

// addProblem keeps one problem for each key. A mended one goes at the next load.
func (e *engineHistory) addProblem(p stats.Problem) {
	e.problems = append(slices.DeleteFunc(e.problems, func(old stats.Problem) bool { return old.Key == p.Key }), p)
}

// extend replaces the days from firstDay on with latest, which may be nil, and
// lacks the hours and minutes that had ended at since. It reports whether any count
// grew, and whether the minutes of latest explain every difference.
func (e *engineHistory) extend(latest *engineHistory, firstDay, since, now time.Time) (grew, ok bool) {
	kept := sort.Search(len(e.days), func(i int) bool { return !e.days[i].Start.Before(firstDay) })
	replaced := e.days[kept:]
	if latest == nil {
		return false, len(replaced) == 0
	}
	for _, day := range latest.days {
		var old stats.Day
		if len(replaced) > 0 && replaced[0].Start.Equal(day.Start) {
			old, replaced = replaced[0], replaced[1:]
		}
		if old.Detail == nil {
			old.Detail = new(stats.Detail)
		}
		// Counts only grow, unless keys were deleted or lost.
		if day.Queries < old.Queries || day.Detail != nil && !fillIn(day.Detail, old.Detail, since, now) {
			return false, false
		}
		grew = grew || day.Totals != old.Totals || day.Detail != nil && day.Detail.Counts != old.Detail.Counts
	}
	e.days = append(e.days[:kept], latest.days...)
	for _, p := range latest.problems {
		e.addProblem(p)
	}
	return grew, len(replaced) == 0
}

// fillIn gives d, which was just read, the hours and minutes before since from
// old. It reports false if those may have changed.
func fillIn(d, old *stats.Detail, since, now time.Time) bool {
	minutesEndedBy := func(t time.Time) int {
		return sort.Search(len(old.Minutes), func(i int) bool { return old.Minutes[i].Start.Add(time.Minute).After(t) })
	}
	hours := sort.Search(len(old.Hours), func(i int) bool { return old.Hours[i].Start.Add(time.Hour).After(since) })
	minutes := minutesEndedBy(since)

	// The day must have grown by just as much as its latest minutes have.
	if without(old.Counts, old.Minutes[minutes:]) != without(d.Counts, d.Minutes) {
		return false
	}
	expired := min(minutes, minutesEndedBy(now.Add(-store.KeptMinutes*time.Minute)))
	d.Hours = splice(old.Hours, hours, d.Hours)
	d.Minutes = splice(old.Minutes[expired:], minutes-expired, d.Minutes)
	return true
}

func without(c stats.Counts, minutes []stats.Minute) stats.Counts {
	for i := range minutes {
		c.Sub(&minutes[i].Counts)
	}
	return c
}

// splice returns the first n of old followed by tail, and leaves old as it is.
func splice[T comparable](old []T, n int, tail []T) []T {
	if slices.Equal(old[n:], tail) {
		return old
	}
	return slices.Concat(old[:n], tail)
}
