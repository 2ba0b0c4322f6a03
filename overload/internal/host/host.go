// Package host measures the process against what it may really use: CPU,
// memory, the scheduler's queue, and which goroutines are running.
package host

import (
	"math"
	"os"
	"runtime"
	"runtime/metrics"
	"time"
)

// A Reading is the state of the process at one moment.
type Reading struct {
	CPU        time.Duration // used since the process began
	Cores      float64       // the least of affinity, GOMAXPROCS and the cgroup's quota
	Goroutines int
	Memory     Memory
}

// Memory is what the process holds, and the limits on it, in bytes. A limit
// that is absent or unknown is zero.
type Memory struct {
	InUse int64 // held by Go and not free for reuse, garbage included
	Live  int64 // InUse, with the heap as the last collection left it

	Collections int64 // how many have ended

	GoLimit int64 // GOMEMLIMIT
	Limit   int64 // where the kernel steps in: the cgroup's limit, or what the host can give
	Others  int64 // how much of Limit is taken outside the Go runtime
}

// limitsAge is how long limits are kept before their files are read again.
const limitsAge = 500 * time.Millisecond

// The runtime's metrics, by their place in Meter.samples.
const (
	mapped = iota
	released
	free
	objects
	live
	collections
	goLimit
	maxProcs
)

// A Meter takes readings. It is not safe for concurrent use.
type Meter struct {
	cgroup  cgroup
	samples []metrics.Sample

	limitsRead    time.Time
	quota         float64
	limit, others int64
}

// NewMeter returns a Meter for this process.
func NewMeter() *Meter {
	return &Meter{cgroup: findCgroup(os.DirFS("/")), samples: []metrics.Sample{
		mapped:      {Name: "/memory/classes/total:bytes"},
		released:    {Name: "/memory/classes/heap/released:bytes"},
		free:        {Name: "/memory/classes/heap/free:bytes"},
		objects:     {Name: "/memory/classes/heap/objects:bytes"},
		live:        {Name: "/gc/heap/live:bytes"},
		collections: {Name: "/gc/cycles/total:gc-cycles"},
		goLimit:     {Name: "/gc/gomemlimit:bytes"},
		maxProcs:    {Name: "/sched/gomaxprocs:threads"},
	}}
}

// Read takes a reading.
func (m *Meter) Read() Reading {
	metrics.Read(m.samples)
	value := func(i int) int64 { return int64(m.samples[i].Value.Uint64()) }

	own := value(mapped) - value(released)
	if time.Since(m.limitsRead) >= limitsAge {
		m.readLimits(own)
	}
	memory := Memory{InUse: own - value(free), Collections: value(collections), Limit: m.limit, Others: m.others}
	memory.Live = memory.InUse - value(objects) + value(live)
	if limit := value(goLimit); limit != math.MaxInt64 {
		memory.GoLimit = limit
	}
	return Reading{
		CPU:        processCPU(),
		Cores:      min(float64(runtime.NumCPU()), float64(value(maxProcs)), m.quota),
		Goroutines: runtime.NumGoroutine(),
		Memory:     memory,
	}
}

func (m *Meter) readLimits(own int64) {
	m.limitsRead = time.Now()
	m.quota = m.cgroup.cores()
	m.limit, m.others = hostMemory(own), 0
	if used, limit := m.cgroup.memory(); limit > 0 && (m.limit == 0 || limit-used < m.limit-own) {
		m.limit, m.others = limit, max(used-own, 0)
	}
}
