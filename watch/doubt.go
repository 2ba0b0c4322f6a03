package watch

import (
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// longestDoubt is how long a finding may last before it is told, whatever the
// latest calls show. A flicker's finding has ended by then.
const longestDoubt = 3 * time.Minute

// A doubt tells a flicker from a fault. The stats are kept by the minute, so a
// few bad seconds make a finding that lasts a minute or two. A Watcher knows
// more: it sees which calls have arrived since the finding appeared.
type doubt struct {
	since       time.Time
	first, last *stats.Detail // the engine's day, when the finding appeared and at the last refresh
	over        bool          // the latest calls did not show the fault
}

// stillFaulty takes the next snapshot of a degraded engine. It reports false while
// the newest calls, or all those since the finding appeared, look usual.
func (d *doubt) stillFaulty(e *Engine, now time.Time) bool {
	var today *stats.Detail
	if len(e.Days) > 0 {
		today = e.Days[len(e.Days)-1].Detail
	}
	switch {
	case today == nil:
		return true
	case d.last == nil || today.Calls() < d.last.Calls(): // the first sight, or a new day
		*d = doubt{since: now, first: today}
	case today.Counts != d.last.Counts:
		d.over = !showFault(e.Report.Findings, d.last, today) || !showFault(e.Report.Findings, d.first, today)
	}
	d.last = today
	return !d.over || e.Report.Down || now.Sub(d.since) >= longestDoubt
}

// showFault reports whether the calls that after has and before lacks are at
// least halfway from usual to some finding's value, or cannot tell.
func showFault(findings []quality.Finding, before, after *stats.Detail) bool {
	added := after.Counts
	added.Sub(&before.Counts)
	return slices.ContainsFunc(findings, func(f quality.Finding) bool {
		value, known := f.Signal.Of(&added)
		change := f.Value - f.Usual
		return !known || (value-f.Usual)*change >= change*change/2
	})
}
