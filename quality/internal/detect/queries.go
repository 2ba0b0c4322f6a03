package detect

import (
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
	"github.com/otelsearch/otelsearch/stats"
)

// followsQueries reports whether a change in users' queries can cause an episode.
// No query makes every answer off topic.
func followsQueries(e *Episode) bool {
	return e.Figure == timeline.Empty || e.Kind == Worse &&
		slices.Contains([]timeline.Figure{timeline.Results, timeline.Score, timeline.OffTopic, timeline.Agreement}, e.Figure)
}

// emptyShares returns the empty share of each engine along its timeline.
func emptyShares(engines [][]*stats.Day, now time.Time) (shares [][]Sample) {
	var h timeline.History
	for _, days := range engines {
		var x timeline.Series
		h.Load(days, now)
		h.Extract(timeline.Empty, &x)
		for i, s := range x.Timeline {
			x.Timeline[i].Period = new(*s.Period) // the next engine reuses h's memory
		}
		shares = append(shares, x.Timeline)
	}
	return shares
}

// queriesChanged reports whether users began to ask differently at a time. Then
// several engines, and at least a third of them, are empty more often all at once.
// One of them must still find something, or they may share a broken backend.
func queriesChanged(empties [][]Sample, at time.Time) bool {
	const window = 1000 // calls on each side
	var engines, emptier int
	finding := false
	for _, samples := range empties {
		var before, after, settled Ratio
		for _, s := range slices.Backward(timeline.Before(samples, at)) {
			if before.N < window {
				before.Add(s.Ratio)
			}
		}
		for i, s := range timeline.From(samples, at) {
			if after.N < window || i == 1 {
				if after.Add(s.Ratio); i > 0 { // the first period may hold earlier calls
					settled.Add(s.Ratio)
				}
			}
		}
		if before.N < MinCalls || after.N == 0 {
			continue
		}
		engines++
		// Both sides are samples, so the test has the weight of their harmonic sum.
		n := before.N * after.N / (before.N + after.N)
		if after.Value() > shareGauge.limit(before.Value()) && rose(Ratio{Sum: after.Value() * n, N: n}, before.Value(), zScore) {
			emptier++
			finding = finding || !allFailed(settled) || settled.N == 0 && !allFailed(after)
		}
	}
	return finding && emptier >= 2 && 3*emptier >= engines
}
