package quality

import (
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// A Calibration says how to treat one engine's results when merging them with
// others'. It comes from the engine's health, not from relevance judgments.
type Calibration struct {
	Engine string `json:"engine"`
	State  State  `json:"state"`

	// Weight is the trust in the engine, above 0 and at most 1. Multiply its
	// votes by it. Neutral is 1: give that to an engine that has no stats.
	Weight float64 `json:"weight"`

	// ScoreScale multiplies the engine's scores so that its usual mean score
	// becomes 1. It is 1 when that mean is unknown.
	ScoreScale float64 `json:"score_scale"`
}

// Calibrate returns a Calibration for every engine in days as it stood at now,
// in order of name.
func Calibrate(days []stats.Day, now time.Time) []Calibration {
	var all []Calibration
	for _, r := range Check(days, now) {
		c := Calibration{Engine: r.Engine, State: r.State, Weight: 1, ScoreScale: 1}
		if r.State == Degraded {
			c.Weight = 0.01
		}
		all = append(all, c)
	}
	return all
}
