package overload

import (
	"runtime"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/internal/host"
)

// The time between samples, while there are tasks and while there are none.
const (
	interval     = 25 * time.Millisecond
	idleInterval = 100 * time.Millisecond
)

// A monitor samples the process in the background, so that tasks never have to,
// and acts on what it finds. Its goroutine alone uses the fields above mu.
type monitor struct {
	guard *Guard

	at       time.Duration // of the last sample
	cpu      time.Duration // the process's CPU time then
	overdraw time.Duration // CPU used ahead of a quota
	refusals int64
	tasks    []*task

	duress  duress
	costs   costs
	budgets [kinds]budget
	collect collector

	mu     sync.Mutex
	status status
}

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

func (s *sample) memoryShare() float64 {
	if s.memoryLimit == 0 {
		return 0
	}
	return float64(s.memoryUsed) / float64(s.memoryLimit)
}

// status is what the monitor last concluded, for stats and metrics.
type status struct {
	short                 shortage
	cpuShare, memoryShare float64
	wait                  time.Duration
	bounds                [kinds]bounds
	meanBytes             [kinds]int64
	completed             [kinds]int64
}

func (m *monitor) init(g *Guard) {
	m.guard = g
	m.costs.running = func() map[string]int { return host.Running(taskLabel) }
	m.collect.run = runtime.GC
}

// start samples the host until stop is called.
func (m *monitor) start() (stop func()) {
	meter := host.NewMeter()
	first := meter.Read()
	m.cpu = first.CPU
	m.step(first)

	quit := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for timer := time.NewTimer(interval); ; {
			select {
			case <-timer.C:
				timer.Reset(m.step(meter.Read()))
			case <-quit:
				return
			}
		}
	})
	return func() {
		close(quit)
		wg.Wait()
		m.collect.wg.Wait()
	}
}

// step acts on a reading, and returns how long to wait for the next.
func (m *monitor) step(r host.Reading) time.Duration {
	g := m.guard
	s := g.settings.Load()
	now := m.sample(r)
	defer clear(m.tasks) // lets ended tasks be collected

	var short shortage
	if s.Mode != Disabled {
		busy := now.cpuShare >= s.Duress.CPU || now.wait >= s.lateAfter()
		short = m.duress.judge(&s.Duress, &now, busy, m.costs.account(&now, busy))
	}
	for rt := range routes {
		g.gates[rt].adjust(s, rt, &now)
	}
	var applied [kinds]bounds
	for k := range kinds {
		m.budgets[k].refill(s.thresholds(k), now.span, now.completed[k])
		applied[k] = m.costs.bounds(s.thresholds(k), k, &now)
	}
	if short.cpu || short.memory {
		m.cancelCostliest(s, &now, short, applied)
	}
	if short.memory && s.Mode == Enforced {
		m.collect.consider(s, &now)
	}
	m.publish(&now, short, applied)

	if now.arrived == 0 && len(now.tasks) == 0 {
		return idleInterval
	}
	g.probe.Send()
	return interval
}

func (m *monitor) sample(r host.Reading) sample {
	g := m.guard
	m.tasks = g.tasks.snapshot(m.tasks[:0])
	now := sample{
		at: g.now(), traffic: g.tasks.drain(m.costs.caps()), tasks: m.tasks,
		cores: r.Cores, cpu: r.CPU - m.cpu, goroutines: r.Goroutines,
		wait: g.queue.sample(g.probe.Age(), time.Duration(m.costs.searchCPU.value())),
	}
	now.span = max(now.at-m.at, 1)
	m.at, m.cpu = now.at, r.CPU

	// Refused work waited for the CPU too.
	refusals := g.tally.refusals(queueLimit)
	now.arrived += int(refusals - m.refusals)
	m.refusals = refusals

	// A quota lets the process run at full speed and then stops it. Carrying the
	// excess over keeps that from reading as busy and idle by turns.
	allowed := max(scale(now.span, r.Cores), 1)
	used := now.cpu + m.overdraw
	m.overdraw = min(max(used-allowed, 0), scale(idleInterval, r.Cores))
	now.cpuShare = min(float64(used)/float64(allowed), 1)

	for _, t := range now.tasks {
		now.claimed += t.heldBytes()
	}
	now.memoryUsed, now.memoryLimit = r.Memory.Pressure(now.claimed)
	return now
}

func (m *monitor) publish(now *sample, short shortage, applied [kinds]bounds) {
	m.mu.Lock()
	defer m.mu.Unlock()
	st := &m.status
	st.short, st.bounds, st.wait, st.memoryShare = short, applied, now.wait, now.memoryShare()
	st.cpuShare += weight(now.span, demandWindow) * (now.cpuShare - st.cpuShare)
	for k := range kinds {
		st.completed[k] += int64(now.completed[k])
		st.meanBytes[k] = int64(m.costs.peakBytes[k].value())
	}
}

func (m *monitor) latest() status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status
}

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }
