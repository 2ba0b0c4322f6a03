package detect

import (
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// mayBeRhythm reports whether an episode may be a night or a weekend that a young
// engine has not had often enough to learn. Those set in gradually or with the
// weekend's first hour, are mild, and pass.
func (e *Engine) mayBeRhythm(episode *Episode, samples []sample) bool {
	g := gauges[episode.Figure]
	if g != &yieldGauge && g != &latencyGauge || episode.Kind != Worse || episode.Resolution == timeline.ByDay {
		return false
	}
	age, length := episode.Since.Sub(e.Timeline[0].Start), episode.last.Start.Sub(episode.Since)
	night := age < 3*timeline.Day && length < timeline.Day
	weekend := age < 14*timeline.Day && length < 3*timeline.Day &&
		(timeline.IsWeekend(episode.last.Weekday) || timeline.IsWeekend(episode.last.Start.Add(-timeline.Day/2).Weekday()))
	mild := (episode.Value-episode.Usual)/(g.limit(episode.Usual)-episode.Usual) < 3
	return (night || weekend) && mild && !hasStep(g, samples, episode)
}

// hasStep reports whether, anywhere in an episode, the calls of two hours were
// significantly beyond the limit of those just before them.
func hasStep(g *gauge, samples []sample, episode *Episode) bool {
	const window = 2 * time.Hour
	const stepScore = 2 // a z-score; at 1.5 a steep rhythm passes for a step, and at 3 a real step is found late
	for i, at := range samples {
		if !episode.Covers(at.Period) {
			continue
		}
		var before ratio
		for _, s := range slices.Backward(samples[:i]) {
			if timeline.IsWeekend(s.Weekday) != timeline.IsWeekend(at.Weekday) || before.N >= leastCalls && at.Start.Sub(s.Start) > window {
				break
			}
			before.Add(s.Ratio)
		}
		after := timeline.Total(timeline.Before(samples[i:], at.Start.Add(window)))
		if usual := before.Value(); before.N > 0 &&
			g.distance(after, g.limit(usual)) > stepScore*g.unit(usual)*g.callNoise*math.Sqrt(1/before.N+1/after.N) {
			return true
		}
	}
	return false
}
