package overload

import (
	"sync"
	"time"
)

// A registry holds the running tasks, and sums up those that come and go.
type registry struct {
	mu      sync.Mutex
	running []*task
	traffic traffic
}

// traffic is what happened between two samples. A cancelled task does not complete.
type traffic struct {
	admitted, refused int           // not nested in a task
	searches          int           // how many such completed,
	searchCPU         time.Duration // and the CPU that had been charged to them

	completed [numKinds]int
	peakBytes [numKinds]int64 // summed over the completed
}

func (r *registry) add(t *task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t.index = len(r.running)
	r.running = append(r.running, t)
	if t.parent == nil {
		r.traffic.admitted++
	}
}

// turnAway counts refused work, which waited for a CPU like the rest.
func (r *registry) turnAway() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.traffic.refused++
}

func (r *registry) remove(t *task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := len(r.running) - 1
	last := r.running[n]
	last.index = t.index
	r.running[t.index] = last
	r.running[n] = nil
	r.running = r.running[:n]

	if t.verdict.Load() != nil || t.exempt.Load() {
		return
	}
	r.traffic.completed[t.kind]++
	r.traffic.peakBytes[t.kind] += t.peak.Load()
	if t.parent != nil {
		// A request that makes many small calls is as costly as their sum.
		t.parent.cpu.Add(t.cpu.Load())
		return
	}
	r.traffic.searches++
	r.traffic.searchCPU += t.cpuTime()
}

// snapshot appends the running tasks to tasks.
func (r *registry) snapshot(tasks []*task) []*task {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append(tasks, r.running...)
}

// drain returns the traffic since it was last called.
func (r *registry) drain() traffic {
	r.mu.Lock()
	defer r.mu.Unlock()
	drained := r.traffic
	r.traffic = traffic{}
	return drained
}
