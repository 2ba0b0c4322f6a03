// Package detect finds the episodes in which a figure of an engine was bad.
//
// A CUSUM (cusum.go) compares each figure with the engine's own baseline
// (baseline.go, rhythm.go, noise.go, young.go). Plain failure needs no baseline (streak.go,
// outage.go), and is never learned from. Last, an episode is dropped if it may not
// be the engine's doing (peers.go).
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

type (
	ratio  = timeline.Ratio
	sample = timeline.Sample
	entry  = timeline.Entry
)

// witnesses is how many of the busiest engines stand for the fleet.
const witnesses = 15

// A Fleet is every engine's days, to be judged as they stood at Now. It is safe
// for concurrent use.
type Fleet struct {
	Names []string // in order

	// If the stats have Stopped, Now is when they did.
	Now     time.Time
	Stopped bool

	days       map[string][]*stats.Day // earliest first
	past       bool                    // Now is long past, so no episode is open
	busiest    []*timeline.History     // the witnesses
	pace       timeline.Pace
	empties    [][]sample                 // each witness's empty share
	agreements func() map[string][]sample // every engine's, which only a fall in agreement needs
}

// NewFleet returns the fleet of those days that began before now.
func NewFleet(days []stats.Day, now time.Time) *Fleet {
	f := Fleet{Now: now, days: map[string][]*stats.Day{}}
	for i := range days {
		if d := &days[i]; d.Start.Before(now) {
			f.days[d.Engine] = append(f.days[d.Engine], d)
		}
	}
	for _, days := range f.days {
		slices.SortFunc(days, func(a, b *stats.Day) int { return a.Start.Compare(b.Start) })
	}
	f.Names = slices.Sorted(maps.Keys(f.days))
	if since, stopped := timeline.Stopped(f.days, now); stopped {
		f.Now, f.Stopped = since, true
	}
	f.survey()
	return &f
}

// Close gives up the fleet's memory for reuse. The fleet must not be used again.
func (f *Fleet) Close() {
	for _, h := range f.busiest {
		h.Release()
	}
}

// Eras returns the fleet as it stood every HistoryDays since an engine's first day,
// ending with f. Days that are too old to be judged now are judged as they were then.
func (f *Fleet) Eras(engine string) []*Fleet {
	then := Fleet{Names: f.Names, Now: f.Now.Add(-timeline.HistoryDays * timeline.Day), days: f.days, past: true}
	if days := f.days[engine]; len(days) == 0 || !days[0].Start.Before(then.Now) {
		return []*Fleet{f}
	}
	then.survey()
	return append(then.Eras(engine), f)
}

// survey gathers what each engine is compared with, besides its own history.
func (f *Fleet) survey() {
	queries := map[string]float64{}
	for name, days := range f.days {
		for _, d := range timeline.Within(days, f.Now) {
			queries[name] += float64(d.Queries)
		}
	}
	names := slices.SortedStableFunc(slices.Values(f.Names), func(a, b string) int { return cmp.Compare(queries[b], queries[a]) })
	for _, name := range names[:min(len(names), witnesses)] {
		h := timeline.New(f.days[name], f.Now)
		f.busiest, f.empties = append(f.busiest, h), append(f.empties, h.Samples(timeline.Empty))
	}
	f.pace = timeline.NewPace(f.busiest, f.Now)
	f.agreements = sync.OnceValue(func() map[string][]sample {
		all := map[string][]sample{}
		for name, days := range f.days {
			all[name] = timeline.New(days, f.Now).Samples(timeline.Agreement)
		}
		return all
	})
}
