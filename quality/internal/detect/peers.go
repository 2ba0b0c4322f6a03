package detect

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// followsQueries reports whether a change in users' queries can cause an episode.
// No query makes every answer off topic.
func followsQueries(e *Episode) bool {
	return e.Figure == timeline.Empty || e.Kind == Worse &&
		slices.Contains([]timeline.Figure{timeline.Results, timeline.Score, timeline.OffTopic, timeline.Agreement}, e.Figure)
}

// queriesChanged reports whether users began to ask differently at a time. Then
// several engines, and at least a third of them, are empty more often all at once.
// One of them must still find something, or they may share a broken backend.
func (f *Fleet) queriesChanged(at time.Time) bool {
	const window = 1000 // calls on each side
	var engines, emptier int
	finding := false
	for _, samples := range f.empties {
		before := timeline.Total(timeline.Last(timeline.Before(samples, at), window))
		var after, settled ratio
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
		if after.Value() > shareLimit(before.Value()) && rose(ratio{Sum: after.Value() * n, N: n}, before.Value(), zScore) {
			emptier++
			finding = finding || !allFailed(cmp.Or(settled, after))
		}
	}
	return finding && emptier >= 2 && 3*emptier >= engines
}

const (
	// minAgreement is the least usual share at which a fall can be told from
	// chance within a few hundred queries.
	minAgreement = 0.05

	// A peer's fall is shallower if it kept keptFactor times as much of its share,
	// and chanceResults results more. It is smaller if it lost under lostFactor of
	// the results. Stricter tests blame the wrong engine less often, and no engine
	// more often.
	keptFactor    = 2
	chanceResults = 3
	lostFactor    = 0.7
)

// fellMost reports whether a fall in agreement is surely the engine's own. When
// one engine turns to junk, its peers' shares fall too.
//
// An engine that goes wrong loses agreement with all its peers, and each peer
// loses only what it had with that engine. So no peer's fall is both as deep and
// as large as the culprit's. And the peers still agree among themselves, which
// they do not if it is the queries that have changed.
func (e *Engine) fellMost(episode *Episode) (witnessed bool) {
	around := func(samples []sample) (before, during ratio) {
		samples = timeline.Before(samples, cmp.Or(episode.Until, e.Now))
		return timeline.Total(timeline.Before(samples, episode.Since)), timeline.Total(timeline.From(samples, episode.Since))
	}
	near := func(a, b ratio) bool { return math.Abs(a.N-b.N) <= 0.2*b.N }
	ownBefore, ownDuring := around(e.agreements()[e.Name])
	ownKept, ownLost := ownDuring.Value()/ownBefore.Value(), ownBefore.Value()*ownDuring.N-ownDuring.Sum
	for name, samples := range e.agreements() {
		before, during := around(samples)
		// The stats do not name groups, but a group's engines are compared equally often.
		peer := near(before, ownBefore) || near(during, ownDuring)
		if peer && during.N == 0 { // it has left the group
			during.N = ownDuring.N
		}
		if name == e.Name || before.Sum == 0 || during.N == 0 {
			continue
		}
		expected := before.Value() * during.N
		shallower := during.Sum > keptFactor*ownKept*expected+chanceResults
		if !shallower && expected-during.Sum >= lostFactor*ownLost {
			return false
		}
		witnessed = witnessed || peer && shallower
	}
	return witnessed
}
