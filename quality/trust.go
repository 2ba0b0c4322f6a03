package quality

import (
	"math"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// learnedTrust returns the trust, up to 1, in each engine that has feedback.
func learnedTrust(days []stats.Day, now time.Time) map[string]float64 {
	shown, chosen := map[string]float64{}, map[string]float64{}
	for _, d := range days {
		if d.Detail != nil && d.Detail.Shown > 0 && !d.Start.After(now) {
			shown[d.Engine] += float64(d.Detail.Shown) / 1e6
			chosen[d.Engine] += float64(d.Detail.Chosen) / 1e6
		}
	}
	trust, best := map[string]float64{}, 0.0
	for name := range shown {
		trust[name] = (chosen[name] + 20) / (shown[name] + 20)
		best = max(best, trust[name])
	}
	for name, t := range trust {
		trust[name] = math.Pow(t/best, 4)
	}
	return trust
}
