package stats

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// AvgLatencyMS returns the mean milliseconds per query. Like every mean and
// share here, it is zero without queries.
func (t Totals) AvgLatencyMS() float64 { return ratio(t.TotalLatencyMS, t.Queries) }

// AvgScore returns the mean score per query, on the engine's own scale.
func (t Totals) AvgScore() float64 { return ratio(t.TotalScore, t.Queries) / 1000 }

// ErrorRate returns the share of queries that ended in an error or a timeout.
func (t Totals) ErrorRate() float64 { return ratio(t.Errors, t.Queries) }

// RateLimitRate returns the share of queries that were rate limited.
func (t Totals) RateLimitRate() float64 { return ratio(t.RateLimited, t.Queries) }

// Share returns the share of the calls that ended with s.
func (c Counts) Share(s engine.Status) float64 {
	if int(s) >= len(c.ByStatus) {
		return 0
	}
	return ratio(c.ByStatus[s], c.Calls())
}

// EmptyShare returns the share of the calls that succeeded without a result.
func (c Counts) EmptyShare() float64 { return ratio(c.Empty, c.Calls()) }

// PartialShare returns the share of the calls whose answer was partial.
func (c Counts) PartialShare() float64 { return ratio(c.Partial, c.Calls()) }

// OffTopicShare returns the share of the calls whose answer was off topic.
func (c Counts) OffTopicShare() float64 { return ratio(c.OffTopic, c.Calls()) }

func ratio(sum, calls int64) float64 {
	if calls == 0 {
		return 0
	}
	return float64(sum) / float64(calls)
}

// Percentile estimates the latency within which p percent of the calls ended,
// by interpolating in its bucket. In the slowest bucket it gives the lower
// bound. It reports false if d is nil or has no buckets, or if p is not from 0
// to 100.
func (d *Detail) Percentile(p float64) (time.Duration, bool) {
	if d == nil || len(d.Latency) == 0 || !(p >= 0 && p <= 100) {
		return 0, false
	}
	var rank float64 // the buckets' own total, which can differ a little from Calls
	for _, b := range d.Latency {
		rank += float64(b.Calls)
	}
	rank = rank * p / 100
	rest := d.Latency
	for len(rest) > 1 && rank > float64(rest[0].Calls) {
		rank -= float64(rest[0].Calls)
		rest = rest[1:]
	}
	b := rest[0]
	width := max(0, b.UpTo-b.Above)
	return b.Above + time.Duration(math.Round(float64(width)*min(1, rank/float64(max(1, b.Calls))))), true
}

// Sum adds up days. The detail covers only those that have one, is nil if none
// does, and has no hours or minutes.
func Sum(days []Day) (t Totals, d *Detail) {
	totals := t.fields()
	for _, day := range days {
		for i, n := range day.fields() {
			add(totals[i], *n)
		}
		if day.Detail != nil {
			d = cmp.Or(d, new(Detail))
			d.merge(day.Detail)
		}
	}
	return t, d
}

// Add adds other's counts to c.
func (c *Counts) Add(other *Counts) { c.addTimes(other, 1) }

// Sub takes other's counts from c. Of two reads of one day, that leaves the
// calls which arrived between them.
func (c *Counts) Sub(other *Counts) { c.addTimes(other, -1) }

func (c *Counts) addTimes(other *Counts, sign int64) {
	addArray := func(totals, counts []int64) {
		for i, n := range counts {
			add(&totals[i], sign*n)
		}
	}
	addArray(c.ByStatus[:], other.ByStatus[:])
	addArray(c.ByReason[:], other.ByReason[:])
	addArray(c.Refused[:], other.Refused[:])
	totals := c.scalars()
	for i, n := range other.scalars() {
		add(totals[i], sign*(*n))
	}
}

// fields lists the totals in the order of store.HashFields.
func (t *Totals) fields() []*int64 {
	return []*int64{&t.Queries, &t.ResultsReturned, &t.Errors, &t.RateLimited, &t.TotalLatencyMS, &t.TotalScore}
}

// scalars lists the counts that are not in an array. A slice would be allocated.
func (c *Counts) scalars() [27]*int64 {
	return [...]*int64{
		&c.Results, &c.Empty, &c.Partial, &c.OffTopic, &c.LatencyMicros, &c.Score,
		&c.Shown, &c.Chosen, &c.Compared, &c.Agreed, &c.Credits, &c.Paused,
		&c.Tenant.Auth, &c.Tenant.Quota, &c.Tenant.RateLimited, &c.Tenant.Blocked, &c.Tenant.BadRequest, &c.Tenant.Refused,
		&c.Backup.Calls, &c.Backup.OK, &c.Backup.Empty, &c.Backup.OffTopic,
		&c.Chained.Answered, &c.Chained.Refused, &c.Chained.Failed, &c.Chained.Unaccepted, &c.Chained.Late,
	}
}

func (d *Detail) merge(other *Detail) {
	d.Add(&other.Counts)
	for _, b := range other.Latency {
		i, found := slices.BinarySearchFunc(d.Latency, b, func(a, b Bucket) int { return cmp.Compare(a.Above, b.Above) })
		if found {
			add(&d.Latency[i].Calls, b.Calls)
		} else {
			d.Latency = slices.Insert(d.Latency, i, b)
		}
	}
}

// add is a saturating addition, since a stored field may already be near the limits of int64.
func add(total *int64, n int64) {
	if n > 0 {
		*total = min(*total, math.MaxInt64-n) + n
	} else {
		*total = max(*total, math.MinInt64-n) + n
	}
}
