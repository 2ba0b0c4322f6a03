// Package gate compares package gate with gobreaker and failsafe-go. The workloads
// are tests, since they run in the virtual time of testing/synctest:
//
//	go test ./gate -run Workload -v
//	go test ./gate -run Workload -v -real -parallel 10
//	go test ./gate -run NONE -bench .
package gate

import (
	"fmt"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
)

const ms = time.Millisecond

// compare logs a table for three replicas and one for twenty, with a row for the
// gate and for each peer.
func compare(t *testing.T, heading string, peers []policy, row func(t *testing.T, p policy, replicas int) string) {
	if *realTime {
		t.Parallel()
		peers = nil
	}
	for _, replicas := range []int{3, 20} {
		t.Run(fmt.Sprint(replicas, "_replicas"), func(t *testing.T) {
			if *realTime {
				t.Parallel()
			}
			var text strings.Builder
			table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
			fmt.Fprintf(table, "\n%s\t%s\n", t.Name(), heading)
			for _, p := range append([]policy{ours}, peers...) {
				fmt.Fprintf(table, "%s\t%s\n", p.name, row(t, p, replicas))
			}
			_ = table.Flush()
			t.Log(text.String())
		})
	}
}

// outage takes an engine down at 60 calls a second. The outages' lengths are spread
// over a fifth either side of length, since at any one length a breaker's fixed
// period may happen to end just after the outage does.
func outage(t *testing.T, down traffic.Search, length time.Duration, runs int) {
	var peers []policy
	for _, open := range []time.Duration{2 * time.Second, 5 * time.Second, 10 * time.Second, time.Minute} {
		peers = append(peers, gobreakerWith(open), failsafeWith(6, open, false))
	}
	if *realTime {
		runs = 1
	}
	compare(t, "wasted calls\tmean recovery\tworst", append(peers, failsafeWith(6, 5*time.Second, true)), func(t *testing.T, p policy, replicas int) string {
		var wasted int64
		var total, worst time.Duration
		for i := range runs {
			const from = 2 * time.Second
			lasts := time.Duration(float64(length) * (0.8 + 0.4*(float64(i)+0.5)/float64(runs)))
			o := &traffic.Outage{Up: traffic.Healthy(traffic.Latency{Median: 50 * ms, Sigma: 0.5}, 0, uint64(i)), Down: down, From: from, To: from + lasts}
			watch := 70 * time.Second
			if p.name == ours.name { // whose every poll is slow to simulate
				watch = min(watch, lasts*2/3)
			}
			load := traffic.Load{PerSecond: 60, For: o.To + watch, Deadline: time.Second, Seed: uint64(i)}
			calls := p.run(t, replicas, load, func() traffic.Search {
				o.Start = time.Now()
				return o.Search
			})
			recovery := max(calls.Last(refused)-o.To, 0)
			if recovery > watch-time.Second {
				t.Errorf("%s had not recovered when the run ended", p.name)
			}
			wasted, total, worst = wasted+o.Wasted.Load(), total+recovery, max(worst, recovery)
		}
		return fmt.Sprintf("%.0f\t%.1f s\t%.1f s", float64(wasted)/float64(runs), total.Seconds()/float64(runs), worst.Seconds())
	})
}

func TestWorkloadOutage(t *testing.T) {
	outage(t, traffic.After(5*ms, traffic.ErrServer), 20*time.Second, 5)
}

func TestWorkloadHang(t *testing.T) { outage(t, traffic.Hang, 20*time.Second, 5) }

func TestWorkloadLongOutage(t *testing.T) {
	if *realTime {
		t.Skip("it would take minutes")
	}
	outage(t, traffic.After(5*ms, traffic.ErrServer), 2*time.Minute, 2)
}

var loadPeers = []policy{
	unprotected, gobreakerWith(2 * time.Second), gobreakerWith(5 * time.Second),
	failsafeWith(1, time.Minute, false), // its defaults
	failsafeWith(6, 2*time.Second, false), failsafeWith(6, 2*time.Second, true),
}

// Three times the capacity of a first-in, first-out engine, from a cold start.
func TestWorkloadSaturation(t *testing.T) {
	const workers, length = 4, 30 * time.Second
	service := traffic.Latency{Median: 40 * ms, Sigma: 0.3}
	capacity := workers / service.Mean().Seconds()
	compare(t, "of capacity\twasted calls", loadPeers, func(t *testing.T, p policy, replicas int) string {
		load := traffic.Load{PerSecond: 3 * capacity, For: length, Deadline: time.Second}
		calls := p.run(t, replicas, load, func() traffic.Search { return traffic.Queue(workers, service, 0) })
		return fmt.Sprintf("%.0f%%\t%d", 100*float64(calls.Answered(0, length))/capacity/length.Seconds(),
			calls.Count(func(err error) bool { return err != nil && !refused(err) }))
	})
}

// A hundredth of calls take over the callers' second, and 3% fail.
func TestWorkloadHealthy(t *testing.T) {
	compare(t, "refused\tof", loadPeers, func(t *testing.T, p policy, replicas int) string {
		load := traffic.Load{PerSecond: 600, For: 30 * time.Second, Deadline: time.Second}
		calls := p.run(t, replicas, load, func() traffic.Search { return traffic.Healthy(traffic.Latency{Median: 100 * ms, Sigma: 1}, 0.03, 0) })
		return fmt.Sprintf("%d\t%d", calls.Count(refused), len(calls))
	})
}
