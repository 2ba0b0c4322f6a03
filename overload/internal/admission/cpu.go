package admission

import (
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/internal/units"
	"github.com/otelsearch/otelsearch/overload/internal/rolling"
)

const (
	// demandWindow is the time constant of the rolling average of CPU.
	demandWindow = 250 * time.Millisecond

	// leastKept is admitted however far over its limit the CPU is, since
	// something else may be using it.
	leastKept = 0.05
)

// CPU holds one route to a share of the CPU, by refusing a share of its arrivals.
// Admit is safe for concurrent use, beside one goroutine that calls Adjust.
type CPU struct {
	thinning atomic.Pointer[thinning] // nil while the CPU is within its limit
	arrivals atomic.Uint64

	demand float64 // the rolling share of CPU, had nothing been refused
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
	// Multiples of the golden ratio spread refusals evenly, where chance would clump them.
	if float64(c.arrivals.Add(1)*0x9e3779b97f4a7c15)/(1<<64) < t.keep {
		return nil
	}
	return &t.refusal
}

// Adjust takes the share of the CPU that was used over span, and sets how much to
// admit from now on. Enforced says whether the refusals so far were acted on.
func (c *CPU) Adjust(span time.Duration, used, limit float64, enforced bool) {
	if t := c.thinning.Load(); t != nil && enforced {
		used /= t.keep
	}
	c.demand += rolling.Weight(span, demandWindow) * (used - c.demand)
	if limit < 1 && c.demand > limit {
		c.thinning.Store(&thinning{max(limit/c.demand, leastKept), Refusal{CPUUsage, units.Percent(c.demand), units.Percent(limit)}})
	} else {
		c.thinning.Store(nil)
	}
}
