// Package usage samples the process's CPU and memory, and attributes them: to each
// running task, to the average search, and to background work that is no task at all.
package usage

import (
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/host"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

const (
	// Interval is the usual time between samples.
	Interval = 25 * time.Millisecond

	// quotaPeriod is the period over which Linux usually enforces a CPU quota.
	quotaPeriod = 100 * time.Millisecond
)

// A Sample is what happened since the sample before. Every decision rests on these facts.
type Sample struct {
	At, Span time.Duration // on the tasks' clock
	Tasks    []*task.Task  // those that are running
	task.Traffic

	Cores      float64       // that the process may use
	TotalCPU   time.Duration // its CPU time since it began
	Used       time.Duration // its CPU time in this sample
	CPUShare   float64       // Used as a share of Cores
	Wait       time.Duration // the longest in the scheduler's queue
	Goroutines int
	Memory     Memory

	overdraw time.Duration // CPU used ahead of a quota
}

// Next takes the sample that follows s.
func (s *Sample) Next(tasks *task.Tracker, r host.Reading, wait time.Duration) *Sample {
	next := &Sample{
		Tasks: tasks.Running(), At: tasks.Now(), Traffic: tasks.Drain(),
		Cores: r.Cores, Used: r.CPU - s.TotalCPU, TotalCPU: r.CPU, Wait: wait, Goroutines: r.Goroutines,
	}
	next.Span = max(next.At-s.At, 1)

	// A cgroup's CPU quota lets the process run at full speed and then throttles it.
	// Carrying the excess over keeps that from reading as busy and idle by turns.
	used, allowed := next.Used+s.overdraw, max(Scale(next.Span, r.Cores), 1)
	next.overdraw = min(max(used-allowed, 0), Scale(quotaPeriod, r.Cores))
	next.CPUShare = min(float64(used)/float64(allowed), 1)

	var reported int64
	for _, t := range next.Tasks {
		reported += t.Bytes()
	}
	next.Memory = s.Memory.next(r.Memory, reported)
	return next
}
