package simulate

import (
	"math"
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
	expired   time.Time // minutes before it are not kept
}

func newTally(bounds []time.Duration, expired time.Time) *tally {
	return &tally{bounds: bounds, buckets: make([]int64, len(bounds)+1), expired: expired}
}

func (t *tally) addMinute(hour, minute time.Time, c *stats.Counts) {
	d := &t.detail
	if n := len(d.Hours); n == 0 || !d.Hours[n-1].Start.Equal(hour) {
		d.Hours = append(d.Hours, stats.Hour{Start: hour})
	}
	d.Hours[len(d.Hours)-1].Add(c)
	if !minute.Before(t.expired) {
		d.Minutes = append(d.Minutes, stats.Minute{Start: minute, Counts: *c})
	}
}

// addCall draws a call, and adds it to c and to the day's latencies.
func (t *tally) addCall(c *stats.Counts, p *Profile, rng source) {
	u := rng.Float64()
	if u < p.Refused {
		c.Refused[p.Cause]++
		return
	}
	took := time.Duration(float64(p.Latency) * math.Exp(latencySigma*rng.NormFloat64()-latencySigma*latencySigma/2))
	status, reason := p.status(u-p.Refused, rng)
	switch status {
	case engine.StatusOK:
		p.answer(c, rng)
	case engine.StatusTimeout:
		took = timeoutAfter * p.Latency
	case engine.StatusShed:
		took = 0
	default:
	}
	c.ByStatus[status]++
	if reason != engine.ReasonNone {
		c.ByReason[reason]++
	}
	c.LatencyMicros += took.Microseconds()
	t.latencyMS += took.Milliseconds()
	bucket, _ := slices.BinarySearch(t.bounds, took)
	t.buckets[bucket]++
}

// status draws how a dispatched call ends. What the caller does to it is decided by u.
func (p *Profile) status(u float64, rng source) (engine.Status, engine.Reason) {
	switch v := rng.Float64(); {
	case u < p.Canceled:
		return engine.StatusCanceled, engine.ReasonNone
	case u < p.Canceled+p.Shed:
		return engine.StatusShed, engine.ReasonNone
	case u < p.Canceled+p.Shed+p.BadRequests:
		return engine.StatusError, engine.ReasonBadRequest
	case v < p.Errors:
		return engine.StatusError, p.Reason
	case v < p.Errors+p.Timeouts:
		return engine.StatusTimeout, engine.ReasonNone
	case v < p.Errors+p.Timeouts+p.RateLimited:
		return engine.StatusRateLimited, engine.ReasonNone
	case v < p.Errors+p.Timeouts+p.RateLimited+p.Blocked:
		return engine.StatusBlocked, engine.ReasonNone
	default:
		return engine.StatusOK, engine.ReasonNone
	}
}

// answer draws what an answer holds, and adds it to c.
func (p *Profile) answer(c *stats.Counts, rng source) {
	if p.Partial > 0 && rng.Float64() < p.Partial {
		c.Partial++
	}
	u := rng.Float64()
	if u < p.Empty {
		c.Empty++
		return
	}
	if u < p.Empty+p.OffTopic {
		c.OffTopic++
	}
	c.Results += max(1, int64(p.Results*(0.5+rng.Float64())+rng.Float64()))
	c.Score += int64(1000 * p.Score * (0.5 + rng.Float64()))
	if p.Agreement > 0 {
		// Engines agree far more on some queries than on others.
		c.Compared += 10
		c.Agreed += min(10, int64(10*p.Agreement*2*rng.Float64()+rng.Float64()))
	}
}

func (t *tally) day(name string, start time.Time) stats.Day {
	d := t.detail
	for i := range d.Hours {
		d.Add(&d.Hours[i].Counts)
	}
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
