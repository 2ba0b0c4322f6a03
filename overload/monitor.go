package overload

import (
	"context"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/admission"
	"github.com/otelsearch/otelsearch/overload/internal/host"
	"github.com/otelsearch/otelsearch/overload/internal/task"
	"github.com/otelsearch/otelsearch/overload/internal/usage"
)

const (
	// After idleInterval without a task, the monitor sleeps for that long, or until one begins.
	idleInterval = time.Second

	// probeFrom is the cores in use below which there is no queue worth probing.
	probeFrom = 0.1

	// spareBelow is the CPU usage under which there is clearly idle time. With a value
	// nearer to 1, a flood on a CPU that other processes share would look like idle time.
	spareBelow = 0.75

	// Tasks must report at least minLeeway of the memory limit to bring a sample forward.
	minLeeway = 0.01

	// statsWindow is the time constant of the CPU usage that stats show.
	statsWindow = 250 * time.Millisecond
)

// A monitor samples the process in the background, so that tasks never have to,
// and acts on what it finds.
type monitor struct {
	guard *Guard

	mu         sync.Mutex    // held during a step, so that stats can read the fields below
	sample     *usage.Sample // the latest
	accountant usage.Accountant
	short      shortage
	classes    [task.NumKinds]class
	reclaimer  reclaimer
	cpuShare   float64       // a moving average
	awakeUntil time.Duration // idleInterval after it last saw a task
}

// start samples the host until stop is called.
func (m *monitor) start() (stop func()) {
	meter := host.NewMeter()
	first := meter.Read()
	m.sample.TotalCPU = first.CPU
	m.step(first)

	quit := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		// Without a label, a profile would take this goroutine for background work.
		pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels(task.Label, "-")))
		for timer := time.NewTimer(usage.Interval); ; {
			select {
			case <-timer.C:
			case <-m.guard.tasks.Alarm.C:
			case <-quit:
				return
			}
			timer.Reset(m.step(meter.Read()))
		}
	})
	return func() {
		close(quit)
		wg.Wait()
		m.accountant.Close()
		m.reclaimer.running.Wait()
		m.guard.tasks.YieldAfter.Store(0)
		m.short.clear()
	}
}

// step acts on a reading, and returns how long to wait for the next.
func (m *monitor) step(r host.Reading) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	g, s, alarm := m.guard, m.guard.settings.Load(), &m.guard.tasks.Alarm

	// This is set before the sample, so a new task is either in it or wakes the monitor.
	alarm.Asleep.Store(g.tasks.Now() >= m.awakeUntil)
	now := m.sample.Next(g.tasks, r, g.queue.LongestWait(g.probe.Age()))
	m.sample, m.cpuShare = now, now.Smooth(m.cpuShare, now.CPUShare, statsWindow)
	if now.Admitted > 0 || now.Refused > 0 || len(now.Tasks) > 0 {
		m.awakeUntil = now.At + idleInterval
		alarm.Asleep.Store(false)
	}

	// Find out who uses what, and whether anything is short.
	busy := s.Mode != Disabled && !alarm.Asleep.Load() && (now.CPUShare >= s.Duress.CPU || now.Wait >= s.lateAfter())
	if s.Mode == Disabled {
		m.short.clear()
	} else {
		m.accountant.Account(now, busy)
		m.short.update(now, &s.Duress, busy, m.accountant.Active())
	}

	// Act on that.
	for k := range task.NumKinds {
		m.classes[k].update(now, s.thresholds(k), now.PeakBytes[k], m.accountant.Outlier())
	}
	if m.short.cpu.Load() || m.short.memory.Load() {
		m.cancelCostliest(s)
	}
	refusingForMemory := m.adjustAdmission(s, now)
	if s.Mode == Enforced {
		m.reclaimer.consider(now, &s.Duress, m.short.memory.Load(), refusingForMemory)
	}

	// Set up the measurements for the next sample.
	g.tasks.TimeTasks.Store(busy || alarm.Asleep.Load()) // the first tasks may meet a CPU that is full already
	g.tasks.YieldAfter.Store(int64(m.accountant.YieldAfter(now, s.Mode == Enforced)))
	alarm.Leeway.Store(max(-now.Memory.Excess(s.Duress.Memory), now.Memory.Part(minLeeway)))
	if alarm.Asleep.Load() {
		return idleInterval
	}
	if now.Used >= usage.Scale(now.Span, probeFrom) {
		g.probe.Send()
	}
	return usage.Interval
}

// adjustAdmission sets what is admitted until the next sample.
func (m *monitor) adjustAdmission(s *Settings, now *usage.Sample) (refusingForMemory bool) {
	forecast := admission.Forecast{Cores: now.Cores, Spare: now.CPUShare < spareBelow && now.Wait < s.lateAfter()/2}
	for route := range task.NumRoutes {
		forecast.Cost[route] = m.accountant.Cost(now, route)
		forecast.Background[route] = m.accountant.Background(now, route)
		c, limits := &m.guard.routes[route], s.limits(route)
		c.cpu.Adjust(now, limits.CPU, s.Mode == Enforced)
		c.memory.Adjust(now, route, limits.Memory)
		refusingForMemory = refusingForMemory || c.memory.Admit() != nil
	}
	m.guard.queue.Expect(forecast)
	return refusingForMemory
}
