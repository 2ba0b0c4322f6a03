//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A report is the result of one run.
type report struct {
	workload workload
	length   time.Duration
	requests []*request
	cpuShare float64 // of one core
	peakMiB  int64
	died     bool
}

// A summary is what became of some requests.
type summary struct {
	sent, good  int
	count       [cancelled + 1]int
	latencies   [cancelled + 1][]time.Duration // in order of arrival
	lastRefusal time.Duration
}

func (r *report) summarise(include func(*request) bool) (s summary) {
	for _, req := range r.requests {
		if !include(req) {
			continue
		}
		s.sent++
		s.count[req.outcome]++
		s.latencies[req.outcome] = append(s.latencies[req.outcome], req.latency)
		if req.outcome == answered && req.latency <= cmp.Or(r.workload.good, 100*time.Millisecond) {
			s.good++
		}
		if req.outcome == refused {
			s.lastRefusal = max(s.lastRefusal, req.due+req.latency)
		}
	}
	return s
}

func (r *report) print(guard string) {
	fmt.Printf("  %s: CPU %.2f%%, peak %d MiB", guard, 100*r.cpuShare, r.peakMiB)
	if r.died {
		fmt.Print(", DIED")
	}
	fmt.Println()
	for i := range r.workload.streams {
		stream := &r.workload.streams[i]
		s := r.summarise(func(req *request) bool { return req.stream == stream })
		fmt.Printf("    %-8s%6d sent,%6d answered,%6d refused,%4d cancelled,%6d unanswered",
			stream.name, s.sent, s.count[answered], s.count[refused], s.count[cancelled], s.count[failed])
		if i == 0 {
			fmt.Printf("; good %.1f%%, %.1f/s; p50 %v, p99 %v", 100*float64(s.good)/float64(s.sent),
				float64(s.good)/r.length.Seconds(), quantile(s.latencies[answered], 0.5), quantile(s.latencies[answered], 0.99))
		}
		if cancels := s.latencies[cancelled]; len(cancels) > 0 {
			fmt.Printf("; first cancel after %v, median %v", cancels[0].Round(time.Millisecond), quantile(cancels, 0.5))
		}
		if stream.share > 0 {
			all := r.summarise(func(*request) bool { return true })
			fmt.Printf("; last refusal %v after its end", (all.lastRefusal - stream.end(r.length)).Round(time.Millisecond))
		}
		fmt.Println()
	}
}

// printMedian prints the median over runs of each main figure.
func printMedian(guard string, runs []*report) {
	var cpu, peak, share, rate []float64
	for _, r := range runs {
		s := r.summarise(func(req *request) bool { return req.stream == &r.workload.streams[0] })
		cpu, peak = append(cpu, 100*r.cpuShare), append(peak, float64(r.peakMiB))
		share, rate = append(share, 100*float64(s.good)/float64(max(s.sent, 1))), append(rate, float64(s.good)/r.length.Seconds())
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	fmt.Printf("  median of %d, %s: good %.1f%%, %.1f/s; CPU %.2f%%, peak %.0f MiB\n",
		len(runs), guard, median(share), median(rate), median(cpu), median(peak))
}

func (r *report) printTimeline() {
	const step = 500 * time.Millisecond
	for from := time.Duration(0); from < r.length; from += step {
		s := r.summarise(func(req *request) bool { return req.stream == &r.workload.streams[0] && req.due.Truncate(step) == from })
		fmt.Printf("    %5.1fs%6d sent,%6d answered,%6d good,%6d refused; slowest %v\n",
			from.Seconds(), s.sent, s.count[answered], s.good, s.count[refused], quantile(s.latencies[answered], 1))
	}
}

func quantile(latencies []time.Duration, q float64) time.Duration {
	if len(latencies) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(latencies))[int(q*float64(len(latencies)-1))].Round(time.Millisecond)
}
