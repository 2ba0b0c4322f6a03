package ranking

import (
	"math"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// docs/evaluation.md says how these constants were chosen.
const (
	// power is high because the odds stay near 1: most of each comparison is a draw.
	// A higher power gains more where one engine is clearly best, and loses more
	// where it only seemed so.
	power = 48

	// leastTrust lets several distrusted engines outvote a trusted one's mistake, and
	// leaves each a share in hits with which to earn its way back.
	leastTrust = 0.2

	// priorWins is the Beta prior: every engine starts with this many wins and as
	// many losses, so the first few choices move little.
	priorWins = 40

	// halfLife is the age at which feedback counts half. A shorter one follows a
	// change sooner, and learns less on a quiet server.
	halfLife = 7 * 24 * time.Hour

	// A day's feedback counts for at most one win or loss for each query, or
	// leastDailyLimit if that is more. Real choices come to a fraction of that, so a
	// flood of replayed tokens can spoil its own day but not outweigh the others.
	leastDailyLimit = 100
)

// Trust returns the trust that one engine's days have earned by now. It is 1 for an
// engine that wins at least as often as it loses, and falls to 0.2 with its odds.
// Package fanout counts a win when a hit that the engine favored is chosen over a
// neighbor, and a loss in the reverse case.
//
// No other engine's record matters. The stats do not name groups, so a comparison
// with the best engine would let one group change the ranking of another.
func Trust(days []*stats.Day, now time.Time) float64 {
	won, lost := float64(priorWins), float64(priorWins)
	for _, d := range days {
		if d.Detail == nil || d.Detail.Shown <= 0 || d.Start.After(now) {
			continue
		}
		shown := float64(d.Detail.Shown) // in millionths
		winRate := min(max(float64(d.Detail.Chosen)/shown, 0), 1)
		contests := min(shown/1e6, float64(max(d.Queries, leastDailyLimit)))
		contests *= math.Exp2(-float64(now.Sub(d.Start)) / float64(halfLife))
		won, lost = won+contests*winRate, lost+contests*(1-winRate)
	}
	return 1 - (1-leastTrust)*(1-math.Pow(min(won/lost, 1), power))
}
