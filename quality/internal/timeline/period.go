package timeline

import (
	"sort"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
)

// Day is the length of most days.
const Day = 24 * time.Hour

// A Resolution says whether a period is a minute, an hour or a day.
type Resolution uint8

// The resolutions, finest first.
const (
	ByMinute Resolution = iota
	ByHour
	ByDay

	NumResolutions = iota
)

// A Period is a minute, an hour or a day, or the start of one.
type Period struct {
	Start      time.Time
	Length     time.Duration
	Resolution Resolution
	Day        *Period // the whole day that holds it
	Weekday    time.Weekday
	Hour       int // of the clock, unless it is a day
}

func dayPeriod(start time.Time) Period {
	return Period{Start: start, Length: nextDay(start).Sub(start), Resolution: ByDay, Weekday: start.Weekday()}
}

// part returns an hour or a minute of the day p.
func (p *Period) part(r Resolution, start time.Time, length time.Duration) Period {
	return Period{start, length, r, p.Day, p.Weekday, start.In(p.Start.Location()).Hour()}
}

// End returns the first instant after p.
func (p *Period) End() time.Time { return p.Start.Add(p.Length) }

// Holds reports whether p is the day of a period, which may be another engine's.
func (p *Period) Holds(part *Period) bool { return p == part.Day || p.Start.Equal(part.Day.Start) }

// dated is an entry or a sample.
type dated interface{ period() *Period }

func (p *Period) period() *Period { return p }

// Before returns those of all, which are in order, that start before t.
func Before[T dated](all []T, t time.Time) []T {
	return all[:sort.Search(len(all), func(i int) bool { return !all[i].period().Start.Before(t) })]
}

// From returns those of all, which are in order, that start at t or later.
func From[T dated](all []T, t time.Time) []T { return all[len(Before(all, t)):] }

// During returns those of all, which are in order, that start in a period.
func During[T dated](all []T, p *Period) []T { return Before(From(all, p.Start), p.End()) }

// nextDay returns the start of the day after t's, in t's time zone.
func nextDay(t time.Time) time.Time { return store.Layout{Location: t.Location()}.NextDay(t) }

// IsWeekend reports whether d is Saturday or Sunday.
func IsWeekend(d time.Weekday) bool { return d == time.Saturday || d == time.Sunday }
