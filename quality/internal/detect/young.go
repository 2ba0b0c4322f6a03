package detect

import (
	"math"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// mayBeRhythm reports whether an episode may be a night or a weekend that a young
// engine has not had often enough to learn. Those set in gradually or with the
// weekend's first hour, are mild, and pass. Lost calls are a fault at any time.
func (e *Engine) mayBeRhythm(episode *Episode, samples []sample) bool {
	if episode.Kind != Worse || episode.Resolution == timeline.ByDay {
		return false
	}
	g, mild := gauges[episode.Figure], false
	switch episode.Figure {
	case timeline.Results, timeline.Score, timeline.Latency:
		mild = (episode.Value-episode.Usual)/(g.limit(episode.Usual)-episode.Usual) < 3
	case timeline.Empty, timeline.Partial, timeline.OffTopic:
		mild = episode.Value < 2*episode.Usual
	default:
	}
	age, length := episode.Since.Sub(e.Timeline[0].Start), episode.last.Start.Sub(episode.Since)
	night := age < 3*timeline.Day && length < timeline.Day
	weekend := age < 14*timeline.Day && length < 3*timeline.Day &&
		(timeline.IsWeekend(episode.last.Weekday) || timeline.IsWeekend(episode.last.Start.Add(-timeline.Day/2).Weekday()))
	return (night || weekend) && mild && !hasStep(g, samples, episode)
}

// hasStep reports whether, anywhere in an episode, the calls of two hours were
// significantly beyond the limit of those just before them, on the same kind of day.
func hasStep(g *gauge, samples []sample, episode *Episode) bool {
	const window = 2 * time.Hour
	const stepScore = 2 // a z-score; at 1.5 a steep rhythm passes for a step, and at 3 a real step is found late
	for i, at := range samples {
		if !episode.Covers(at.Period) {
			continue
		}
		alike := func(s sample) bool { return timeline.IsWeekend(s.Weekday) == timeline.IsWeekend(at.Weekday) }
		var before, after ratio
		for j := i - 1; j >= 0 && alike(samples[j]) && (before.N < leastCalls || at.Start.Sub(samples[j].Start) <= window); j-- {
			before.Add(samples[j].Ratio)
		}
		for j := i; j < len(samples) && alike(samples[j]) && (after.N < leastFaultCalls || samples[j].Start.Sub(at.Start) < window); j++ {
			after.Add(samples[j].Ratio)
		}
		if usual := before.Value(); before.N > 0 && after.N >= leastFaultCalls &&
			g.distance(after, g.limit(usual)) > stepScore*g.unit(usual)*g.callNoise*math.Sqrt(1/before.N+1/after.N) {
			return true
		}
	}
	return false
}
