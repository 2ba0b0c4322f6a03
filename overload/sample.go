package overload

import (
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/admission"
	"github.com/otelsearch/otelsearch/overload/internal/cpu"
	"github.com/otelsearch/otelsearch/overload/internal/host"
	"github.com/otelsearch/otelsearch/overload/internal/memory"
	"github.com/otelsearch/otelsearch/overload/internal/rolling"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

// quotaPeriod is the period over which Linux usually enforces a CPU quota.
const quotaPeriod = 100 * time.Millisecond

// A sample is what the monitor knows of the time since the last one.
type sample struct {
	cpu.Sample
	cpuShare float64
	memory   memory.Usage
}

// excessMemory returns by how many bytes tasks exceed Duress.Memory of their room. The
// allowance is rounded down to whole MiB, so a tiny setting means "always under duress".
func (s *sample) excessMemory(d *Duress) int64 {
	allowed := int64(d.Memory*float64(s.memory.Room(s.memory.Claimed))) >> 20 << 20
	return s.memory.Claimed - allowed
}

// loads returns what each route has running.
func (s *sample) loads() (loads [task.NumRoutes]admission.Load) {
	for _, t := range s.Tasks {
		if t.Parent == nil {
			loads[t.Route].Tasks++
		}
		if bytes := t.Bytes(); bytes > 0 && !t.Stopping() {
			loads[t.Route].Claimed += bytes
		}
	}
	return loads
}

// A sampler makes samples of successive readings.
type sampler struct {
	at       time.Duration // the clock at the last sample
	cpu      time.Duration // the process's CPU time then
	overdraw time.Duration // CPU used ahead of a quota
	memory   memory.Meter
	tasks    []*task.Task // reused
}

func (s *sampler) take(g *Guard, r host.Reading) sample {
	s.tasks = g.tasks.Snapshot(s.tasks[:0])
	now := sample{Sample: cpu.Sample{
		At: g.tasks.Now(), Traffic: g.tasks.Drain(), Tasks: s.tasks,
		Cores: r.Cores, Used: r.CPU - s.cpu, Goroutines: r.Goroutines,
		Wait: g.queue.LongestWait(g.probe.Age()),
	}}
	now.Span = max(now.At-s.at, 1)
	s.at, s.cpu = now.At, r.CPU

	// A cgroup's CPU quota lets the process run at full speed and then throttles it.
	// Carrying the excess over keeps that from reading as busy and idle by turns.
	allowed := max(rolling.Scale(now.Span, r.Cores), 1)
	used := now.Used + s.overdraw
	s.overdraw = min(max(used-allowed, 0), rolling.Scale(quotaPeriod, r.Cores))
	now.cpuShare = min(float64(used)/float64(allowed), 1)

	var claimed int64
	for _, t := range now.Tasks {
		claimed += t.Bytes()
	}
	now.memory = s.memory.Measure(r.Memory, claimed)
	return now
}
