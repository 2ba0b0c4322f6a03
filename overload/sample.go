package overload

import (
	"math"
	"time"

	"github.com/otelsearch/otelsearch/internal/host"
)

// quotaPeriod is the period over which Linux usually enforces a CPU quota.
const quotaPeriod = 100 * time.Millisecond

// A sample is what the monitor knows of the time since the last one.
type sample struct {
	at, span time.Duration
	traffic
	tasks []*task

	cores      float64
	cpu        time.Duration
	cpuShare   float64
	wait       time.Duration // the longest in the scheduler's queue
	goroutines int

	memoryUsed, memoryLimit int64
	claimed                 int64 // by tasks, through AddBytes
}

func (s *sample) arrived() int { return s.admitted + s.refused }

func (s *sample) memoryShare() float64 {
	if s.memoryLimit == 0 {
		return 0
	}
	return float64(s.memoryUsed) / float64(s.memoryLimit)
}

// excessMemory returns how far memory is above the level of duress.
func (s *sample) excessMemory(settings *Settings) int64 {
	return s.memoryUsed - int64(settings.Duress.Memory*float64(s.memoryLimit))
}

// isOld reports whether t has been there long enough to have been preempted.
func (s *sample) isOld(t *task) bool { return s.at-t.start >= timeSlice }

// A sampler makes samples of successive readings.
type sampler struct {
	at       time.Duration // the clock at the last sample
	cpu      time.Duration // the process's CPU time then
	overdraw time.Duration // CPU used ahead of a quota
	tasks    []*task       // reused
}

func (s *sampler) take(g *Guard, r host.Reading) sample {
	s.tasks = g.tasks.snapshot(s.tasks[:0])
	now := sample{
		at: g.now(), traffic: g.tasks.drain(), tasks: s.tasks,
		cores: r.Cores, cpu: r.CPU - s.cpu, goroutines: r.Goroutines,
		wait: g.queue.longestWait(g.probe.Age()),
	}
	now.span = max(now.at-s.at, 1)
	s.at, s.cpu = now.at, r.CPU

	// A quota lets the process run at full speed and then stops it. Carrying the
	// excess over keeps that from reading as busy and idle by turns.
	allowed := max(scale(now.span, r.Cores), 1)
	used := now.cpu + s.overdraw
	s.overdraw = min(max(used-allowed, 0), scale(quotaPeriod, r.Cores))
	now.cpuShare = min(float64(used)/float64(allowed), 1)

	for _, t := range now.tasks {
		now.claimed += t.heldBytes()
	}
	now.memoryUsed, now.memoryLimit = r.Memory.Pressure(now.claimed)
	return now
}

// weight is what a reading that covers span counts for in a rolling average.
func weight(span, window time.Duration) float64 {
	return -math.Expm1(-span.Seconds() / window.Seconds())
}

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }
