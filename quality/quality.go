// Package quality notices when a search engine silently gets worse, and turns
// engines' health into weights for ranking.
//
// Each engine is compared with its own history, by day and, where the detail
// has them, by hour. Everything here is a pure function of [stats.Day] values,
// in any order, and an explicit now. Pass every engine's days together: that
// is how one silent engine is told from a gap in the stats.
package quality

import (
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// How much history [Check] and [Calibrate] use, in days up to and including
// the day of now. They ignore anything older, and work with less. To give the
// first point of a chart its usual range, read as much again before it.
const (
	HistoryDays = 42 // days of totals and detail
	HourDays    = 15 // days of hours
)

// A State is the verdict on one engine.
type State string

// The states.
const (
	Healthy          State = "healthy"
	Degraded         State = "degraded"          // there is at least one finding
	InsufficientData State = "insufficient_data" // too little history, or too few recent calls
)

// A Report is the result of checking one engine. Its slices are never nil.
type Report struct {
	Engine   string     `json:"engine"`
	State    State      `json:"state"`
	Findings []Finding  `json:"findings"`
	Unjudged []Unjudged `json:"unjudged"`
}

// A Finding is a signal that is worse than usual.
type Finding struct {
	Signal Signal    `json:"signal"`
	Value  float64   `json:"value"`
	Usual  float64   `json:"usual"`
	Since  time.Time `json:"since"` // the start of the first bad day or hour
	Text   string    `json:"text"`  // all of the above in one sentence, without the engine's name
}

// Unjudged names a signal on which the stats allow no verdict.
type Unjudged struct {
	Signal Signal `json:"signal"`
	Reason string `json:"reason"` // a phrase, such as "too few recent calls"
}

// Check reports on every engine in days as it stood at now, in order of name.
// To check a past day, pass that day's end as now.
func Check(days []stats.Day, now time.Time) []Report {
	f := newFleet(days, now, HistoryDays, HourDays)
	j := newJudge(f)
	reports := make([]Report, len(f.engines))
	for i, h := range f.engines {
		j.load(h)
		reports[i] = j.report()
	}
	return reports
}
