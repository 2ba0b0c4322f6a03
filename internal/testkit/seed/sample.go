package seed

import (
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/stats"
)

// Fleet returns a fleet so steady that only its faults make incidents, whenever a test runs.
func Fleet(engines ...simulate.Engine) simulate.Fleet {
	f := simulate.NewFleet(1, engines...)
	f.Noise, f.Even, f.Buckets = 0.02, true, Buckets()
	return f
}

// Sample returns n simulated days of a small fleet with an engine of each kind.
// Since more than a day before now, "news" is off topic and "wiki" is slow.
// "legacy" has only daily totals, and "videos" has two days of few calls.
func Sample(now time.Time, n int) []stats.Day {
	engine := func(name string, callsPerHour, results, score float64, latency time.Duration) simulate.Engine {
		return simulate.Engine{Name: name, Profile: simulate.Profile{
			CallsPerHour: callsPerHour, Results: results, Score: score, Latency: latency * time.Millisecond,
			Errors: 0.015, Timeouts: 0.004, RateLimited: 0.005, Blocked: 0.002, Empty: 0.06, OffTopic: 0.02,
		}}
	}
	news, wiki, legacy := engine("news", 180, 12, 0.7, 240), engine("wiki", 150, 8, 11, 90), engine("legacy", 60, 20, 0.4, 610)
	news.Faults = []simulate.Fault{{From: now.Add(-27 * time.Hour), Change: func(p *simulate.Profile) { p.OffTopic = 0.4 }}}
	wiki.Faults = []simulate.Fault{{From: now.Add(-70 * time.Hour), Change: func(p *simulate.Profile) { p.Latency *= 3 }}}
	legacy.SixFields = true

	old := Fleet(news, wiki, legacy, engine("products", 300, 24, 6.5, 18), engine("web", 240, 10, 0.8, 380))
	young := Fleet(engine("videos", 4, 6, 0.5, 450))
	return append(old.Days(now, n), young.Days(now, min(n, 2))...)
}
