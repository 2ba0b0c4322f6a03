package quality

import (
	"math"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// An engine wins when a hit that it backed is chosen over one that it did not,
// and loses in the reverse case. Its trust follows its odds of winning.
// docs/fanout.md has the method, and says how these constants were chosen.
const (
	// Trust follows this power of the engine's odds over the best odds. A higher one
	// gains more where one engine is clearly best, and loses more where it only
	// seemed so.
	trustPower = 16

	// leastTrust leaves an engine's votes some say, so that several distrusted
	// engines together can outvote a mistake of the trusted one. It also leaves the
	// engine a share in hits, with which to earn its way back.
	leastTrust = 0.2

	// priorWins is how many wins, and as many losses, every engine starts with,
	// so that the first few choices move little.
	priorWins = 40

	// trustHalfLife is the age at which feedback counts half. A shorter one follows
	// a change sooner, and learns less on a quiet server.
	trustHalfLife = 7 * 24 * time.Hour

	// A day's feedback counts for at most one whole win or loss for each query, or
	// this many if that is more. Real choices come to a fraction of that. So a
	// flood of replayed tokens can spoil its own day, but not outweigh the others.
	leastDailyLimit = 100
)

// learnedTrust returns the trust in each engine that has feedback: 1 for the
// engine with the best odds, and less for the others.
func learnedTrust(days []stats.Day, now time.Time) map[string]float64 {
	type score struct{ won, lost float64 }
	scores := map[string]score{}
	for i := range days {
		d := &days[i]
		if d.Detail == nil || d.Detail.Shown <= 0 || d.Start.After(now) || now.Sub(d.Start) >= HistoryDays*24*time.Hour {
			continue
		}
		shown := float64(d.Detail.Shown)
		winRate := min(max(float64(d.Detail.Chosen)/shown, 0), 1)
		contests := min(shown/1e6, float64(max(d.Queries, leastDailyLimit)))
		contests *= math.Exp2(-float64(now.Sub(d.Start)) / float64(trustHalfLife))

		s := scores[d.Engine]
		scores[d.Engine] = score{s.won + contests*winRate, s.lost + contests*(1-winRate)}
	}
	odds := func(s score) float64 { return (s.won + priorWins) / (s.lost + priorWins) }
	best := 0.0
	for _, s := range scores {
		best = max(best, odds(s))
	}
	trust := make(map[string]float64, len(scores))
	for name, s := range scores {
		trust[name] = 1 - (1-leastTrust)*(1-math.Pow(odds(s)/best, trustPower))
	}
	return trust
}
