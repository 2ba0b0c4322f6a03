// Package ranking works out how much an engine's results count: the three factors
// of its weight, and the scale of its scores.
package ranking

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/detect"
	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// Reliability falls below 1 only when more than one recent call in twenty fails, or
// most results are off topic. Fusion's ranks lie under 2% apart, so smaller
// differences between healthy engines would reorder results for nothing.
func Reliability(results map[timeline.Figure]detect.Result, episodes []detect.Episode, now time.Time) float64 {
	// recent returns a share over the last 1,000 calls or so, within a week.
	recent := func(f timeline.Figure) float64 {
		const priorCalls = 50 // perfect calls that every engine is credited with
		week := timeline.From(results[f].Samples, now.Add(-7*timeline.Day))
		r := timeline.Total(timeline.Last(timeline.From(week, lastChange(f, episodes)), 1000))
		return part(r.Sum, r.N+priorCalls)
	}
	failed, offTopic := recent(timeline.Unanswered), recent(timeline.OffTopic)
	return min(1, (1-failed)/0.95) * math.Pow(min(1, 2*(1-offTopic)), 2)
}

// lastChange returns when a figure's present fault began or, without one, when the last
// ended. Short episodes within a lasting fault are no change.
func lastChange(f timeline.Figure, episodes []detect.Episode) time.Time {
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
	return cmp.Or(began, ended)
}

// Health is 1 without an open episode, and otherwise follows the worst. Wrong
// results push right ones down, so they cost far more than missing ones. An empty
// answer casts no vote, and an engine's traffic is its callers' doing, so those
// two cost nothing.
func Health(episodes []detect.Episode) float64 {
	worst := 1.0
	voting := 1.0 // the part of the engine's usual non-empty answers that is left
	for _, e := range slices.DeleteFunc(slices.Clone(episodes), func(e detect.Episode) bool { return !e.Open() }) {
		kept := 1.0
		switch e.Figure {
		case timeline.Traffic:
			continue
		case timeline.Empty: // this comes before Agreement
			voting = min(voting, part(1-e.Value, 1-e.Usual))
			continue
		case timeline.OffTopic:
			kept = math.Pow(part(1-e.Value, 1-e.Usual), 4)
		case timeline.Score:
			kept = math.Pow(1-part(e.Usual-e.Value, math.Abs(e.Usual)), 4)
		case timeline.Results:
			kept = part(e.Value, e.Usual)
		case timeline.Agreement:
			// Empty answers agree with no peer. Only a further fall by half, which
			// would be a finding by itself, says that the other answers are wrong.
			if voting < 1 && e.Value >= e.Usual*voting/2 {
				continue
			}
			kept = math.Pow(part(e.Value, e.Usual*voting), 2)
		default: // any answers that do arrive are as good as ever
			if e.Down() {
				return 0
			}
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

// ScoreScale returns one over the usual mean score, or 1 if that is unknown. It uses
// the baseline if there is one, so that it does not scale a collapsed score back up.
func ScoreScale(scores detect.Result) float64 {
	var usual float64
	if scores.Baseline != nil {
		usual = scores.Baseline.Level
	} else if all := timeline.Total(scores.Samples); all.N >= detect.MinCalls {
		usual = all.Value()
	}
	return 1 / cmp.Or(math.Abs(usual), 1)
}
