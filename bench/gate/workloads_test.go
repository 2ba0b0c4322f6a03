// Package gate compares package gate with gobreaker and failsafe-go. The workloads
// are tests, since they run in the virtual time of testing/synctest:
//
//	go test ./gate -run Workload -v
//	go test ./gate -run Workload -v -real -timeout 1h
//	go test ./gate -run NONE -bench .
package gate

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
)

const ms = time.Millisecond

var peers = []policy{
	gobreakerWith(5 * time.Second), gobreakerWith(2 * time.Second),
	failsafeWith(6, 5*time.Second, false), failsafeWith(6, 5*time.Second, true),
}

// compare logs a table with a row for each policy, and a column for each size of fleet.
func compare(t *testing.T, heading string, cell func(p policy, replicas int) string) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s\nreplicas\t1\t3\t12\t20\n", heading)
	policies := append([]policy{ours}, peers...)
	if *realTime {
		policies = policies[:1]
	}
	for _, p := range policies {
		fmt.Fprint(table, p.name)
		for _, replicas := range []int{1, 3, 12, 20} {
			fmt.Fprint(table, "\t", cell(p, replicas))
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush()
	t.Log(text.String())
}

// outage takes an engine down under a steady load. The outages' lengths are spread
// over a tenth either side of length, since at any one length a breaker's fixed
// period may happen to end just after the outage does.
func outage(t *testing.T, perSecond float64, length time.Duration, down func(left time.Duration) traffic.Search) {
	runs := 5
	if *realTime {
		runs = 1
	}
	compare(t, "wasted calls / mean recovery, s / worst", func(p policy, replicas int) string {
		var wasted int64
		var total, worst time.Duration
		for i := range runs {
			const from = 20 * time.Second
			lasts := time.Duration(float64(length) * (0.9 + 0.2*(float64(i)+0.5)/float64(runs)))
			o := &traffic.Outage{Up: traffic.Healthy(traffic.Latency{Median: 50 * ms, Sigma: 0.5}, 0, uint64(i)), From: from, To: from + lasts}
			o.Down = func(ctx context.Context) error { return down(o.To - time.Since(o.Start))(ctx) }
			load := traffic.Load{PerSecond: perSecond, For: o.To + 20*time.Second, Deadline: time.Second, Seed: uint64(i)}
			calls := p.run(t, replicas, load, func() traffic.Search {
				o.Start = time.Now()
				return o.Search
			})
			recovery := max(calls.Last(refused)-o.To, 0)
			wasted, total, worst = wasted+o.Wasted.Load(), total+recovery, max(worst, recovery)
		}
		return fmt.Sprintf("%.0f / %.1f / %.1f", float64(wasted)/float64(runs), total.Seconds()/float64(runs), worst.Seconds())
	})
}

func failing(time.Duration) traffic.Search { return traffic.After(5*ms, traffic.ErrServer) }

func TestWorkloadOutage(t *testing.T)      { outage(t, 60, time.Minute, failing) }
func TestWorkloadShortOutage(t *testing.T) { outage(t, 60, 10*time.Second, failing) }
func TestWorkloadBusyOutage(t *testing.T)  { outage(t, 240, time.Minute, failing) }

func TestWorkloadHang(t *testing.T) {
	outage(t, 60, time.Minute, func(time.Duration) traffic.Search { return traffic.Hang })
}

func TestWorkloadNamedWait(t *testing.T) {
	for _, code := range []int{429, 503} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			outage(t, 60, time.Minute, func(left time.Duration) traffic.Search {
				// CheckResponse gives both codes this status when they name a wait.
				return traffic.After(5*ms, &engine.HTTPError{StatusCode: code, Status: engine.StatusRateLimited, RetryAfter: left})
			})
		})
	}
}

// Three times the capacity of a first-in, first-out engine for two minutes, from a cold start.
func TestWorkloadSaturation(t *testing.T) {
	const length = 2 * time.Minute
	for _, c := range []struct {
		workers          int
		median, deadline time.Duration
	}{
		{4, 40 * ms, time.Second}, {4, 40 * ms, 2 * time.Second}, {4, 40 * ms, 5 * time.Second},
		{24, 240 * ms, time.Second}, {24, 240 * ms, 2 * time.Second}, {24, 240 * ms, 5 * time.Second},
		{1, 50 * ms, time.Second}, {4, 200 * ms, time.Second}, // both answer 19 calls a second
	} {
		service := traffic.Latency{Median: c.median, Sigma: 0.3}
		capacity := float64(c.workers) / service.Mean().Seconds()
		heading := fmt.Sprintf("share of the capacity of %d workers of %v, with a deadline of %v", c.workers, c.median, c.deadline)
		compare(t, heading, func(p policy, replicas int) string {
			load := traffic.Load{PerSecond: 3 * capacity, For: length, Deadline: c.deadline}
			calls := p.run(t, replicas, load, func() traffic.Search { return traffic.Queue(c.workers, service, 0) })
			return fmt.Sprintf("%.0f%%", 100*float64(calls.Answered(0, length))/capacity/length.Seconds())
		})
	}
}
