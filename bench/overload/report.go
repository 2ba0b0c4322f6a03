//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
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
	latencies   [numOutcomes][]time.Duration // in order of arrival
	lastRefusal time.Duration
}

func (r *report) summarise(include func(*request) bool) (s summary) {
	for _, req := range r.requests {
		if !include(req) {
			continue
		}
		s.sent++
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

// A figure is one number of a run, and how to print it.
type figure struct {
	format string
	value  float64
}

// figures returns what there is to say of a run, a line for each stream. All runs of
// a workload have the same figures in the same order.
func (r *report) figures() (all []figure) {
	add := func(format string, value float64) { all = append(all, figure{format, value}) }
	addTime := func(format string, d time.Duration) { add(format, d.Seconds()*1000) }

	add("CPU %.2f%%", 100*r.cpuShare)
	add(", peak %.0f MiB", float64(r.peakMiB))
	for i := range r.workload.streams {
		stream := &r.workload.streams[i]
		s := r.summarise(func(req *request) bool { return req.stream == stream })
		add(fmt.Sprintf("\n    %-8s", stream.name)+"%6.0f sent", float64(s.sent))
		for outcome, name := range outcomeNames {
			add(",%6.0f "+name, float64(len(s.latencies[outcome])))
		}
		if i == 0 {
			add("; good %.1f%%", 100*float64(s.good)/float64(max(s.sent, 1)))
			add(", %.1f/s", float64(s.good)/r.length.Seconds())
			addTime("; p50 %.0fms", quantile(s.latencies[answered], 0.5))
			addTime(", p99 %.0fms", quantile(s.latencies[answered], 0.99))
		} else if stream.name == heavy.name {
			cancels := s.latencies[cancelled]
			addTime("; first cancel after %.0fms", quantile(cancels[:min(len(cancels), 1)], 0))
			addTime(", median %.0fms", quantile(cancels, 0.5))
		}
		if stream.share > 0 {
			everything := r.summarise(func(*request) bool { return true })
			addTime("; last refusal %.0fms after its end", everything.lastRefusal-stream.end(r.length))
		}
	}
	return all
}

// medians returns the median of each figure over some runs of one workload.
func medians(runs []*report) string {
	var figures [][]figure
	deaths := 0
	for _, r := range runs {
		figures = append(figures, r.figures())
		if r.died {
			deaths++
		}
	}
	var text strings.Builder
	if deaths > 0 {
		fmt.Fprintf(&text, "THE SERVER DIED in %d of %d runs; ", deaths, len(runs))
	}
	for i, f := range figures[0] {
		var values []float64
		for _, run := range figures {
			values = append(values, run[i].value)
		}
		fmt.Fprintf(&text, f.format, quantile(values, 0.5))
	}
	return text.String()
}

func (r *report) printTimeline() {
	const step = 500 * time.Millisecond
	for from := time.Duration(0); from < r.length; from += step {
		s := r.summarise(func(req *request) bool { return req.stream == &r.workload.streams[0] && req.due.Truncate(step) == from })
		fmt.Printf("    %5.1fs%6d sent,%6d answered,%6d good,%6d refused; slowest %v\n", from.Seconds(),
			s.sent, len(s.latencies[answered]), s.good, len(s.latencies[refused]), quantile(s.latencies[answered], 1).Round(time.Millisecond))
	}
}

// quantile returns zero if there are no values.
func quantile[T cmp.Ordered](values []T, q float64) (value T) {
	if len(values) == 0 {
		return value
	}
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1))]
}
