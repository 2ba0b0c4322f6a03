package overload

import (
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/internal/units"
)

// A route is a class of work with admission limits of its own.
type route uint8

const (
	searchRoute route = iota
	indexingRoute
	numRoutes
)

var routeNames = [numRoutes]string{"search", "indexing"}

// A limit is a ground for refusal.
type limit uint8

const (
	queueLimit limit = iota
	cpuLimit
	memoryLimit
	bodyLimit
	inFlightLimit
	numLimits
)

// limitNames has each limit's key in JSON and metrics, and its name in a message.
var limitNames = [numLimits]struct{ key, text string }{
	{"queue_delay", "queue delay"},
	{"cpu_usage", "cpu usage"},
	{"memory_usage", "memory usage"},
	{"request_size", "request size"},
	{"in_flight_bytes", "size of requests in flight"},
}

// admit returns why new work should be refused, or nil.
func (g *Guard) admit(s *Settings, rt route) *refusal {
	if r := g.gates[rt].admit(); r != nil {
		return r
	}
	bound := s.limits(rt).QueueDelay
	if wait, ok := g.queue.admit(g.probe.Age(), bound); !ok {
		return &refusal{queueLimit, units.Duration(wait), units.Duration(bound)}
	}
	return nil
}

// refuses counts r, unless it is nil, and reports whether to act on it.
func (g *Guard) refuses(s *Settings, rt route, r *refusal) bool {
	if r == nil {
		return false
	}
	g.tally.refused(s.Mode, rt, r.limit)
	if s.Mode != Enforced {
		return false
	}
	g.tasks.turnAway()
	g.monitor.wake()
	return true
}

// A gate holds one route to its limits on CPU, memory and bytes in flight.
type gate struct {
	inFlight atomic.Int64
	thinning atomic.Pointer[thinning] // nil while CPU and memory are within limits
	arrivals atomic.Uint64

	demand float64 // the rolling share of CPU, had nothing been refused; the monitor's alone
}

// A thinning refuses all but a share of the arrivals.
type thinning struct {
	keep    float64
	refusal refusal
}

const (
	// demandWindow is the time constant of the rolling average of CPU.
	demandWindow = 250 * time.Millisecond

	// leastKept is admitted however far over its limit the CPU is, since
	// something else may be using it.
	leastKept = 0.05
)

func (g *gate) admit() *refusal {
	t := g.thinning.Load()
	if t == nil {
		return nil
	}
	// Multiples of the golden ratio spread refusals evenly, where chance would clump them.
	if float64(g.arrivals.Add(1)*0x9e3779b97f4a7c15)/(1<<64) < t.keep {
		return nil
	}
	return &t.refusal
}

// adjust sets how much to admit until the next sample.
func (g *gate) adjust(s *Settings, rt route, now *sample) {
	l := s.limits(rt)
	kept := 1.0
	if t := g.thinning.Load(); t != nil && t.refusal.limit == cpuLimit && s.Mode == Enforced {
		kept = t.keep
	}
	g.demand += weight(now.span, demandWindow) * (now.cpuShare/kept - g.demand)

	forCPU, forMemory := 1.0, 1.0
	if l.CPU < 1 && g.demand > l.CPU {
		forCPU = max(l.CPU/g.demand, leastKept)
	}
	if share := now.memoryShare(); share >= 1 {
		forMemory = 0
	} else if share > l.Memory {
		forMemory = (1 - share) / (1 - l.Memory)
	}
	switch {
	case forMemory < forCPU:
		g.thinning.Store(&thinning{forMemory, refusal{memoryLimit, units.Percent(now.memoryShare()), units.Percent(l.Memory)}})
	case forCPU < 1:
		g.thinning.Store(&thinning{forCPU, refusal{cpuLimit, units.Percent(g.demand), units.Percent(l.CPU)}})
	default:
		g.thinning.Store(nil)
	}
}
