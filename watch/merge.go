package watch

import (
	"slices"
	"sort"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/stats"
)

// find returns the index of the day that begins at start, or where it belongs.
func (e *engineHistory) find(start time.Time) (int, bool) {
	return slices.BinarySearchFunc(e.days, start, func(d stats.Day, start time.Time) int { return d.Start.Compare(start) })
}

// isReset reports whether latest, a read of the days since from, lacks calls
// that e has. Counts only grow, so keys were then deleted or lost.
func (e *engineHistory) isReset(latest *engineHistory, from time.Time) bool {
	first, _ := e.find(from)
	return slices.ContainsFunc(e.days[first:], func(old stats.Day) bool {
		i, found := latest.find(old.Start)
		return !found || latest.days[i].Queries < old.Queries
	})
}

// extend takes in latest, which lacks the hours and minutes that had ended at
// since. It reports whether those that it has explain all that was added.
func (e *engineHistory) extend(latest *engineHistory, since, now time.Time) bool {
	e.addProblems(latest.problems)
	for _, day := range latest.days {
		i, found := e.find(day.Start)
		if !found {
			e.days = slices.Insert(e.days, i, stats.Day{Engine: day.Engine, Start: day.Start})
		}
		if day.Detail != nil && !fillIn(day.Detail, e.days[i].Detail, since, now) {
			return false
		}
		e.days[i] = day
	}
	return true
}

// fillIn gives d, which was just read, the hours and minutes before since from
// old. It reports false if they may have changed.
func fillIn(d, old *stats.Detail, since, now time.Time) bool {
	if old == nil {
		old = new(stats.Detail)
	}
	firstMinute := func(endsAfter time.Time) int {
		return before(old.Minutes, func(m *stats.Minute) bool { return m.Start.Add(time.Minute).After(endsAfter) })
	}
	hours := before(old.Hours, func(h *stats.Hour) bool { return h.Start.Add(time.Hour).After(since) })
	minutes := firstMinute(since)

	// The day must have grown by just as much as its latest minutes have.
	if without(old.Counts, old.Minutes[minutes:]) != without(d.Counts, d.Minutes) {
		return false
	}
	expired := firstMinute(now.Add(-store.KeptMinutes * time.Minute))
	d.Hours = splice(old.Hours, hours, d.Hours)
	d.Minutes = splice(old.Minutes[expired:], minutes-expired, d.Minutes)
	return true
}

// before returns how many items come before the first that is late.
func before[T any](items []T, late func(*T) bool) int {
	return sort.Search(len(items), func(i int) bool { return late(&items[i]) })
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

// replaceFrom replaces the days since from.
func (e *engineHistory) replaceFrom(from time.Time, read *engineHistory) {
	first, _ := e.find(from)
	e.days = append(e.days[:first], read.days...)
	e.addProblems(read.problems)
}

// addProblems keeps one problem for each key. One that has been mended goes
// when the engine is next read whole.
func (e *engineHistory) addProblems(problems []stats.Problem) {
	for _, p := range problems {
		e.problems = append(slices.DeleteFunc(e.problems, func(old stats.Problem) bool { return old.Key == p.Key }), p)
	}
}
