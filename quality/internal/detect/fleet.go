// Package detect finds the episodes in which a figure of an engine was bad.
//
// A CUSUM (cusum.go) compares each figure with the engine's own baseline
// (baseline.go, rhythm.go, noise.go). Plain failure needs no baseline (streak.go,
// outage.go), and is never learned from. Last, an episode is dropped if it may not
// be the engine's doing (agreement.go, queries.go, young.go).
package detect

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
	"github.com/otelsearch/otelsearch/stats"
)

// Ratio is short for a type that is on most lines of this package.
type Ratio = timeline.Ratio

// Sample is another.
type Sample = timeline.Sample

// witnesses is how many of the busiest engines stand for the fleet.
const witnesses = 15

// A Fleet is every engine's days, to be judged as they stood at Now. It is safe
// for concurrent use.
type Fleet struct {
	Names []string                // in order
	Days  map[string][]*stats.Day // earliest first

	// If the stats have Stopped, Now is when they did.
	Now     time.Time
	Stopped bool

	// Over says that Now is long past, so that no episode is open.
	Over bool

	pace     *timeline.Pace
	empties  func() [][]Sample              // each witness's empty share
	compared func() map[string][]*stats.Day // the days that have agreement
}

// NewFleet returns the fleet of those days that began before now.
func NewFleet(days []stats.Day, now time.Time) *Fleet {
	f := Fleet{Days: map[string][]*stats.Day{}}
	for i := range days {
		if d := &days[i]; d.Start.Before(now) {
			f.Days[d.Engine] = append(f.Days[d.Engine], d)
		}
	}
	for _, days := range f.Days {
		slices.SortFunc(days, func(a, b *stats.Day) int { return a.Start.Compare(b.Start) })
	}
	f.Names = slices.Sorted(maps.Keys(f.Days))
	if since, stopped := timeline.Stopped(f.Days, now); stopped {
		f.Stopped, now = true, since
	}
	return f.At(now)
}

// At returns the fleet as it stood at another time.
func (f Fleet) At(now time.Time) *Fleet {
	queries := make(map[string]float64, len(f.Names))
	for name, days := range f.Days {
		for _, d := range timeline.Within(days, now) {
			queries[name] += float64(d.Queries)
		}
	}
	names := slices.SortedStableFunc(slices.Values(f.Names), func(a, b string) int { return cmp.Compare(queries[b], queries[a]) })
	var busiest [][]*stats.Day
	for _, name := range names[:min(len(names), witnesses)] {
		busiest = append(busiest, f.Days[name])
	}
	f.Now, f.pace = now, timeline.NewPace(busiest, now)
	f.empties = sync.OnceValue(func() [][]Sample { return emptyShares(busiest, now) })
	f.compared = sync.OnceValue(func() map[string][]*stats.Day { return comparedDays(f.Days, now) })
	return &f
}

// engines keeps their memory between calls, since each grows to some 200 KB.
var engines = sync.Pool{New: func() any { return new(Engine) }}

// Load returns one engine, which is valid until its Release.
func (f *Fleet) Load(name string) *Engine {
	e := engines.Get().(*Engine)
	e.fleet, e.Name, e.Now = f, name, f.Now
	e.Load(f.Days[name], f.Now)
	e.findOutages()
	return e
}

// Release gives back e's memory, which its entries and episodes point into.
func (e *Engine) Release() {
	e.fleet = nil
	engines.Put(e)
}
