package admission

import (
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/internal/units"
	"github.com/otelsearch/otelsearch/overload/internal/usage"
)

const (
	// demandWindow is the time constant of the exponentially weighted moving average (EWMA) of CPU demand.
	demandWindow = 250 * time.Millisecond

	// leastKept is the share of arrivals that is admitted however far over its limit
	// the CPU is, since something other than searches may be using the CPU.
	leastKept = 0.05
)

// CPU keeps one route within a share of the CPU, by refusing a share of its arrivals.
// Admit is safe for concurrent use, beside one goroutine that calls Adjust.
type CPU struct {
	thinning atomic.Pointer[thinning] // nil while the CPU is within its limit
	arrivals atomic.Uint64

	demand float64 // the EWMA of the share of CPU that would be used if nothing were refused
}

// A thinning refuses all but a share of the arrivals.
type thinning struct {
	keep    float64
	refusal Refusal
}

// Admit returns why an arrival should be refused, or nil.
func (c *CPU) Admit() *Refusal {
	t := c.thinning.Load()
	if t == nil {
		return nil
	}
	// Multiples of the golden ratio form a low-discrepancy sequence, which spreads
	// refusals evenly where random numbers would clump them.
	if float64(c.arrivals.Add(1)*0x9e3779b97f4a7c15)/(1<<64) < t.keep {
		return nil
	}
	return &t.refusal
}

// Adjust sets how much to admit from now on. enforced says whether the refusals so far were acted on.
func (c *CPU) Adjust(s *usage.Sample, limit float64, enforced bool) {
	used := s.CPUShare
	if t := c.thinning.Load(); t != nil && enforced {
		used /= t.keep
	}
	c.demand = s.Smooth(c.demand, used, demandWindow)
	if limit < 1 && c.demand > limit {
		c.thinning.Store(&thinning{max(limit/c.demand, leastKept), Refusal{CPUUsage, units.Percent(c.demand), units.Percent(limit)}})
	} else {
		c.thinning.Store(nil)
	}
}
