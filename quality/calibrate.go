package quality

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/detect"
	"github.com/otelsearch/otelsearch/quality/internal/ranking"
	"github.com/otelsearch/otelsearch/quality/internal/timeline"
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

// weigh completes c from the engine's report and episodes.
func (c *Calibration) weigh(f *detect.Fleet, e *detect.Engine, r *Report, episodes []detect.Episode) {
	// Reliability falls below 1 only when more than one recent call in twenty fails,
	// or most results are off topic. Fusion's ranks lie under 2% apart, so smaller
	// differences between healthy engines would reorder results for nothing.
	failed, offTopic := recentShare(e, timeline.Unanswered, episodes), recentShare(e, timeline.OffTopic, episodes)
	c.Reliability = min(1, (1-failed)/0.95) * math.Pow(min(1, 2*(1-offTopic)), 2)
	c.Health, c.Trust = health(r), ranking.Trust(timeline.Within(f.Days[e.Name], f.Now), f.Now)
	c.Weight = max(c.Reliability*c.Health*c.Trust, minWeight)
}

// recentShare returns a share over the last 1,000 calls or so, within a week and since
// the present fault began or, without one, since the last ended. Short episodes within
// a lasting fault do not restart the count. The share is shrunk toward zero when there
// are few calls.
func recentShare(e *detect.Engine, f timeline.Figure, episodes []detect.Episode) float64 {
	var began, ended time.Time
	for _, episode := range episodes {
		switch {
		case episode.Figure != f && (!episode.Figure.IsFailure() || !f.IsFailure()):
		case episode.Open() && (began.IsZero() || episode.Since.Before(began)):
			began = episode.Since
		case !episode.Open() && !episode.Until.Before(ended):
			ended = episode.Until.Add(1) // the period in which it ends may still hold some of it
		}
	}
	since := cmp.Or(began, ended)
	var recent timeline.Ratio
	for _, entry := range slices.Backward(e.Timeline) {
		if recent.N >= 1000 || entry.Start.Before(since) || e.Now.Sub(entry.Start) > 7*timeline.Day {
			break
		}
		recent.Add(entry.Ordinary(f))
	}
	return part(recent.Sum, max(recent.N, 0)+priorCalls)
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
func scoreScale(scores *detect.Result) float64 {
	var usual float64
	if scores.Baseline != nil {
		usual = scores.Baseline.Level()
	} else if all := timeline.Total(scores.Series.Timeline); all.N >= detect.MinCalls {
		usual = all.Value()
	}
	if usual == 0 {
		return 1
	}
	return 1 / math.Abs(usual)
}
