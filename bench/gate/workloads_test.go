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

// outage takes an engine down at 60 calls a second. The outages' lengths are spread
// over a tenth either side of length, since at any one length a breaker's fixed
// period may happen to end just after the outage does.
func outage(t *testing.T, down func(left time.Duration) traffic.Search, length time.Duration) {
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
			load := traffic.Load{PerSecond: 60, For: o.To + 20*time.Second, Deadline: time.Second, Seed: uint64(i)}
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

func TestWorkloadOutage(t *testing.T)      { outage(t, failing, time.Minute) }
func TestWorkloadShortOutage(t *testing.T) { outage(t, failing, 10*time.Second) }

func TestWorkloadHang(t *testing.T) {
	outage(t, func(time.Duration) traffic.Search { return traffic.Hang }, time.Minute)
}

func TestWorkloadNamedWait(t *testing.T) {
	outage(t, func(left time.Duration) traffic.Search {
		return traffic.After(5*ms, &engine.HTTPError{StatusCode: 429, RetryAfter: left})
	}, time.Minute)
}

// Three times the capacity of a first-in, first-out engine for two minutes, from a cold start.
func TestWorkloadSaturation(t *testing.T) {
	const length = 2 * time.Minute
	for _, workers := range []int{4, 24} {
		service := traffic.Latency{Median: time.Duration(workers) * 10 * ms, Sigma: 0.3}
		capacity := float64(workers) / service.Mean().Seconds()
		compare(t, fmt.Sprintf("share of the capacity of %d workers of %v", workers, service.Median), func(p policy, replicas int) string {
			load := traffic.Load{PerSecond: 3 * capacity, For: length, Deadline: time.Second}
			calls := p.run(t, replicas, load, func() traffic.Search { return traffic.Queue(workers, service, 0) })
			return fmt.Sprintf("%.0f%%", 100*float64(calls.Answered(0, length))/capacity/length.Seconds())
		})
	}
}
