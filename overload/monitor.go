package overload

import (
	"context"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/admission"
	"github.com/otelsearch/otelsearch/overload/internal/cpu"
	"github.com/otelsearch/otelsearch/overload/internal/host"
	"github.com/otelsearch/otelsearch/overload/internal/memory"
	"github.com/otelsearch/otelsearch/overload/internal/rolling"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

const (
	// interval is the time between samples. After idleInterval without a task,
	// the monitor sleeps for that long, or until one begins.
	interval     = cpu.Interval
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
// and acts on what it finds. Its goroutine alone uses the fields above mu.
type monitor struct {
	guard *Guard

	sampler   sampler
	duress    duress
	costs     *cpu.Accountant
	peakBytes [task.NumKinds]rolling.Mean
	budgets   [task.NumKinds]budget
	reclaimer memory.Reclaimer
	needed    time.Duration // when it last saw a task

	mu     sync.Mutex
	status status

	asleep atomic.Bool
	leeway atomic.Int64 // the bytes that tasks may claim before the next sample
	alarm  chan struct{}
}

// status is what the monitor last concluded, for stats and metrics.
type status struct {
	short                 shortage
	cpuShare, memoryShare float64
	wait                  time.Duration
	bounds                [task.NumKinds]bounds
	meanBytes             [task.NumKinds]int64
	completed             [task.NumKinds]int64
}

func (m *monitor) init(g *Guard) {
	m.guard, m.alarm = g, make(chan struct{}, 1)
	m.needed = -idleInterval
	m.costs = cpu.NewAccountant(func() map[string]int { return host.Running(task.Label) })
	m.reclaimer.Collect = runtime.GC
}

// start samples the host until stop is called.
func (m *monitor) start() (stop func()) {
	meter := host.NewMeter()
	first := meter.Read()
	m.sampler.cpu = first.CPU
	m.step(first)

	quit := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		// Without a label, a profile would take this goroutine for background work.
		pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels(task.Label, "-")))
		for timer := time.NewTimer(interval); ; {
			select {
			case <-timer.C:
			case <-m.alarm:
			case <-quit:
				return
			}
			timer.Reset(m.step(meter.Read()))
		}
	})
	return func() {
		close(quit)
		wg.Wait()
		m.costs.Close()
		m.reclaimer.Close()

		m.mu.Lock()
		defer m.mu.Unlock()
		m.status.short = shortage{} // no later sample will end it
	}
}

// wake ends the monitor's sleep.
func (m *monitor) wake() {
	if m.asleep.Load() && m.asleep.Swap(false) {
		m.ring()
	}
}

// claim notes that tasks hold n more bytes. A task can take a good part of the
// memory within one time slice, so the task whose claim uses up the leeway asks for
// a sample and yields to the monitor.
func (m *monitor) claim(n int64) {
	if left := m.leeway.Add(-n); left < 0 && left+n >= 0 {
		m.ring()
		runtime.Gosched()
	}
}

// ring asks for a sample now.
func (m *monitor) ring() {
	select {
	case m.alarm <- struct{}{}:
	default:
	}
}

// step acts on a reading, and returns how long to wait for the next.
func (m *monitor) step(r host.Reading) time.Duration {
	g := m.guard
	s := g.settings.Load()
	// This is set before the snapshot, so a new task is either in it or wakes the monitor.
	m.asleep.Store(g.tasks.Now()-m.needed >= idleInterval)
	now := m.sampler.take(g, r)
	defer clear(now.Tasks) // lets ended tasks be collected
	if now.Arrived() > 0 || len(now.Tasks) > 0 {
		m.needed = now.At
		m.asleep.Store(false)
	}

	var short shortage
	var busy bool
	if s.Mode != Disabled {
		busy = !m.asleep.Load() && (now.cpuShare >= s.Duress.CPU || now.Wait >= s.lateAfter())
		m.costs.Account(&now.Sample, busy)
		short = m.duress.update(&s.Duress, &now, busy, m.costs.Active())
	}
	g.tasks.TimeTasks(busy || m.asleep.Load()) // the first tasks may meet a CPU that is full already
	g.tasks.TimeChecks(m.costs.Checks(&now.Sample, busy, s.Mode == Enforced))
	var applied [task.NumKinds]bounds
	for k := range task.NumKinds {
		m.budgets[k].refill(s.thresholds(k), now.Span, now.Completed[k])
		applied[k] = m.bounds(s.thresholds(k), k, &now)
	}
	if short.cpu || short.memory {
		m.cancelCostliest(s, &now, short, applied)
	}
	refusingForMemory := m.adjustAdmission(s, &now)
	if s.Mode == Enforced {
		m.reclaimer.Consider(now.At, now.memory, memory.Pressure{
			High:       now.memory.Share() >= s.Duress.Memory,
			Cancelling: short.memory,
			Draining:   refusingForMemory && now.Ended > 0,
		})
	}
	m.leeway.Store(max(-now.excessMemory(&s.Duress), int64(minLeeway*float64(now.memory.Limit))))
	m.publish(&now, short, applied)

	if m.asleep.Load() {
		return idleInterval
	}
	if now.Used >= rolling.Scale(now.Span, probeFrom) {
		g.probe.Send()
	}
	return interval
}

// adjustAdmission sets what is admitted until the next sample.
func (m *monitor) adjustAdmission(s *Settings, now *sample) (refusingForMemory bool) {
	forecast := admission.Forecast{Cores: now.Cores, Cost: m.costs.Costs(&now.Sample)}
	forecast.Spare = now.cpuShare < spareBelow && now.Wait < s.lateAfter()/2
	loads := now.loads()
	for route := range task.NumRoutes {
		c, limits := &m.guard.routes[route], s.limits(route)
		forecast.Background[route] = m.costs.Background(route, now.Cores)
		c.cpu.Adjust(now.Span, now.cpuShare, limits.CPU, s.Mode == Enforced)
		c.memory.Adjust(now.At, now.memory, loads[route], limits.Memory)
		refusingForMemory = refusingForMemory || c.memory.Admit() != nil
	}
	m.guard.queue.Expect(forecast)
	return refusingForMemory
}

func (m *monitor) publish(now *sample, short shortage, applied [task.NumKinds]bounds) {
	m.mu.Lock()
	defer m.mu.Unlock()
	st := &m.status
	st.short, st.bounds, st.wait, st.memoryShare = short, applied, now.Wait, now.memory.Share()
	st.cpuShare += rolling.Weight(now.Span, statsWindow) * (now.cpuShare - st.cpuShare)
	for k := range task.NumKinds {
		st.completed[k] += int64(now.Completed[k])
		st.meanBytes[k] = int64(m.peakBytes[k].Value())
	}
}

func (m *monitor) latest() status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status
}
