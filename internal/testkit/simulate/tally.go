package simulate

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/stats"
)

const (
	latencySigma = 0.6 // of the logarithm of a call's latency
	timeoutAfter = 8   // times the mean latency
)

// A tally adds up one day's calls, drawn one at a time.
type tally struct {
	detail    stats.Detail
	latencyMS int64
	bounds    []time.Duration
	buckets   []int64
}

func newTally(bounds []time.Duration) *tally {
	return &tally{bounds: bounds, buckets: make([]int64, len(bounds)+1)}
}

func (t *tally) addHour(start time.Time, p Profile, rng *rand.Rand) {
	hour := stats.Hour{Start: start}
	// Calls arrive as a Poisson process.
	for at := rng.ExpFloat64(); at < p.CallsPerHour; at += rng.ExpFloat64() {
		out, took := p.call(rng)
		add(&hour.Counts, out, took)
		add(&t.detail.Counts, out, took)
		t.latencyMS += took.Milliseconds()
		bucket, _ := slices.BinarySearch(t.bounds, took)
		t.buckets[bucket]++
	}
	if hour.Calls() > 0 {
		t.detail.Hours = append(t.detail.Hours, hour)
	}
}

func (p *Profile) call(rng *rand.Rand) (engine.Outcome, time.Duration) {
	took := time.Duration(float64(p.Latency) * math.Exp(latencySigma*rng.NormFloat64()-latencySigma*latencySigma/2))
	switch u := rng.Float64(); {
	case u < p.Errors:
		return engine.Outcome{Status: engine.StatusError}, took
	case u < p.Errors+p.Timeouts:
		return engine.Outcome{Status: engine.StatusTimeout}, timeoutAfter * p.Latency
	case u < p.Errors+p.Timeouts+p.RateLimited:
		return engine.Outcome{Status: engine.StatusRateLimited}, took
	case u < p.Errors+p.Timeouts+p.RateLimited+p.Blocked:
		return engine.Outcome{Status: engine.StatusBlocked}, took
	}
	u := rng.Float64()
	if u < p.Empty {
		return engine.Outcome{}, took
	}
	return engine.Outcome{
		Results:  max(1, int(p.Results*(0.5+rng.Float64())+rng.Float64())),
		AvgScore: p.Score * (0.5 + rng.Float64()),
		OffTopic: u < p.Empty+p.OffTopic,
	}, took
}

func add(c *stats.Counts, out engine.Outcome, took time.Duration) {
	c.ByStatus[out.Status]++
	c.Results += int64(out.Results)
	c.Score += int64(out.AvgScore * 1000)
	c.LatencyMicros += took.Microseconds()
	if out.Status == engine.StatusOK && out.Results == 0 {
		c.Empty++
	}
	if out.OffTopic {
		c.OffTopic++
	}
}

func (t *tally) day(name string, start time.Time) stats.Day {
	d := t.detail
	edges := slices.Concat([]time.Duration{0}, t.bounds, []time.Duration{0})
	for i, calls := range t.buckets {
		if calls > 0 && len(t.bounds) > 0 {
			d.Latency = append(d.Latency, stats.Bucket{Above: edges[i], UpTo: edges[i+1], Calls: calls})
		}
	}
	return stats.Day{Engine: name, Start: start, Detail: &d, Totals: stats.Totals{
		Queries:         d.Calls(),
		ResultsReturned: d.Results,
		Errors:          d.ByStatus[engine.StatusError] + d.ByStatus[engine.StatusTimeout],
		RateLimited:     d.ByStatus[engine.StatusRateLimited],
		TotalLatencyMS:  t.latencyMS,
		TotalScore:      d.Score,
	}}
}
