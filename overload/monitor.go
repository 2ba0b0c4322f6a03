package overload

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/internal/host"
)

const (
	// interval is the time between samples. After idleInterval without a task,
	// the monitor sleeps for that long, or until one begins.
	interval     = 25 * time.Millisecond
	idleInterval = time.Second

	// probeFrom is the cores in use below which there is no queue worth probing.
	probeFrom = 0.1

	// minLeeway is the least share of the memory limit whose claim causes a sample.
	minLeeway = 0.01
)

// A monitor samples the process in the background, so that tasks never have to,
// and acts on what it finds. Its goroutine alone uses the fields above mu.
type monitor struct {
	guard *Guard

	sampler   sampler
	duress    duress
	costs     costs
	budgets   [numKinds]budget
	collector collector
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
	bounds                [numKinds]bounds
	meanBytes             [numKinds]int64
	completed             [numKinds]int64
}

func (m *monitor) init(g *Guard) {
	m.guard, m.alarm = g, make(chan struct{}, 1)
	m.needed = -idleInterval
	m.costs.profiler.count = func() map[string]int { return host.Running(taskLabel) }
	m.collector.run = runtime.GC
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
		m.costs.profiler.wg.Wait()
		m.collector.wg.Wait()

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
// memory within one time slice, so the claim that uses up the leeway gives way to
// a sample.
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
	// Set before looking, so that a task is either seen or wakes us.
	m.asleep.Store(g.now()-m.needed >= idleInterval)
	now := m.sampler.take(g, r)
	defer clear(now.tasks) // lets ended tasks be collected

	var short shortage
	if s.Mode != Disabled {
		busy := now.cpuShare >= s.Duress.CPU || now.wait >= s.lateAfter()
		short = m.duress.judge(&s.Duress, &now, busy, m.costs.account(&now, busy))
	}
	g.queue.expect(time.Duration(m.costs.perAdmission.value()), now.cores)
	for rt := range numRoutes {
		g.gates[rt].adjust(s, rt, &now)
	}
	var applied [numKinds]bounds
	for k := range numKinds {
		m.budgets[k].refill(s.thresholds(k), now.span, now.completed[k])
		applied[k] = m.costs.bounds(s.thresholds(k), k, &now)
	}
	if short.cpu || short.memory {
		m.cancelCostliest(s, &now, short, applied)
	}
	m.collector.consider(s, &now, short)
	m.leeway.Store(max(-now.excessMemory(s), int64(minLeeway*float64(now.memoryLimit))))
	m.publish(&now, short, applied)

	if now.arrived() > 0 || len(now.tasks) > 0 {
		m.needed = now.at
		m.asleep.Store(false)
		if now.cpu >= scale(now.span, probeFrom) {
			g.probe.Send()
		}
	}
	if m.asleep.Load() {
		return idleInterval
	}
	return interval
}

func (m *monitor) publish(now *sample, short shortage, applied [numKinds]bounds) {
	m.mu.Lock()
	defer m.mu.Unlock()
	st := &m.status
	st.short, st.bounds, st.wait, st.memoryShare = short, applied, now.wait, now.memoryShare()
	st.cpuShare += weight(now.span, demandWindow) * (now.cpuShare - st.cpuShare)
	for k := range numKinds {
		st.completed[k] += int64(now.completed[k])
		st.meanBytes[k] = int64(m.costs.peakBytes[k].value())
	}
}

func (m *monitor) latest() status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status
}
