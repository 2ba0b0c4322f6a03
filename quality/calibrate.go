package quality

import (
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/ranking"
	"github.com/otelsearch/otelsearch/stats"
)

// A Calibration says how to treat one engine's results when merging them with
// others'. It comes from the engine's health and from what users chose.
type Calibration struct {
	Engine string `json:"engine"`
	State  State  `json:"state"`

	// Weight is from 0.01 to 1. Multiply the engine's votes by it.
	// Neutral is 1: give that to an engine that has no stats.
	Weight float64 `json:"weight"`

	// ScoreScale multiplies the engine's scores so that its usual mean score
	// becomes 1 (or -1). It is 1 when that mean is unknown.
	ScoreScale float64 `json:"score_scale"`

	// Weight is the product of these, each from 0 to 1.
	Reliability float64 `json:"reliability"` // below 1 if many recent calls failed or were off topic
	Health      float64 `json:"health"`      // below 1 while there is a finding, except on empty answers or traffic
	Trust       float64 `json:"trust"`       // learned from the hits that users chose; 1 without feedback
}

const (
	// minWeight is less than the gap between the first two ranks in
	// reciprocal-rank fusion with k = 60. Results stay, as a last resort.
	minWeight = 0.01

	// priorCalls is how many perfect calls every engine is credited with.
	priorCalls = 50
)

// weigh completes c from the engine's report and its days.
func (c *Calibration) weigh(r *Report, days []*stats.Day, now time.Time) {
	c.State, c.Health, c.Trust = r.State, health(r), ranking.Trust(days, now)
	c.Weight = max(c.Reliability*c.Health*c.Trust, minWeight)
}

// reliability falls below 1 only when more than one recent call in twenty
// fails, or most results are off topic. Fusion's ranks lie under 2% apart, so
// smaller differences between healthy engines would reorder results for nothing.
func (j *judge) reliability(changed *[numSignals]time.Time) float64 {
	var failuresChanged time.Time
	for s, t := range changed {
		if Signal(s).countsFailures() && t.After(failuresChanged) {
			failuresChanged = t
		}
	}
	failed, offTopic := j.recentShare(Unanswered, failuresChanged), j.recentShare(OffTopic, changed[OffTopic])
	return min(1, (1-failed)/0.95) * square(min(1, 2*(1-offTopic)))
}

// recentShare returns a share over the last 1,000 calls or so, within a week and
// since a fault began or ended. It is shrunk toward zero when there are few.
func (j *judge) recentShare(s Signal, since time.Time) float64 {
	var recent ratio
	for _, e := range slices.Backward(j.timeline) {
		if recent.n >= 1000 || e.start.Before(since) || j.now.Sub(e.start) > 7*day {
			break
		}
		recent.add(e.tally[s])
	}
	return clamp(recent.sum/(max(recent.n, 0)+priorCalls), 0, 1)
}

// health is 1 without findings, and otherwise follows the worst of them. Wrong
// results push right ones down, so they cost far more than missing ones. An empty
// answer casts no vote, and an engine's traffic is its callers' doing, so those
// two cost nothing.
func health(r *Report) float64 {
	if r.Down {
		return 0
	}
	voting := 1.0 // the part of the engine's usual non-empty answers that is left
	for _, f := range r.Findings {
		if f.Signal == Empty {
			voting = part(1-f.Value, 1-f.Usual)
		}
	}
	worst := 1.0
	for _, f := range r.Findings {
		kept := 1.0
		switch f.Signal {
		case Empty, Traffic:
			continue
		case OffTopic:
			kept = math.Pow(part(1-f.Value, 1-f.Usual), 4)
		case Score:
			kept = math.Pow(1-part(f.Usual-f.Value, math.Abs(f.Usual)), 4)
		case Agreement:
			// Empty answers agree with no peer. Only a further fall by half, which
			// would be a finding by itself, says that the other answers are wrong.
			expected := f.Usual * voting
			if voting < 1 && f.Value >= expected/2 {
				continue
			}
			kept = math.Pow(part(f.Value, expected), 2)
		case Results:
			kept = part(f.Value, f.Usual)
		default: // the answers that do arrive are as good as ever
		}
		worst = min(worst, 0.8*kept)
	}
	return worst
}

// part returns a as a part of b, from 0 to 1.
func part(a, b float64) float64 {
	if a <= 0 {
		return 0
	}
	return a / max(a, b)
}

// scoreScale uses the baseline if there is one, so that it does not scale a
// collapsed score back up.
func scoreScale(b *baseline, scores []sample) float64 {
	var usual float64
	if b != nil {
		usual = b.level
	} else if all := total(scores); all.n >= minCalls {
		usual = all.value()
	}
	if usual == 0 {
		return 1
	}
	return 1 / math.Abs(usual)
}
