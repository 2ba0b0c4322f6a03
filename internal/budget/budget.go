// Package budget keeps extra calls, such as retries and hedges, to a share of all searches.
package budget

import (
	"math"
	"sync/atomic"
)

// whole is one extra call, in the units of a Budget.
const whole = 1_000_000

// A Budget is a token bucket that searches fill and extra calls drain. It keeps what
// was spent, so that a healthy engine costs one atomic load.
type Budget struct {
	perSearch, size int64
	spent           atomic.Int64
}

// Set sets how many extra calls each search earns, and how many can be saved up,
// which is also how many there are at the start. Call it before any other method.
func (b *Budget) Set(perSearch float64, burst int) {
	b.size = int64(min(max(burst, 0), math.MaxInt32)) * whole
	b.perSearch = 0
	if perSearch > 0 {
		b.perSearch = int64(math.Round(min(perSearch*whole, float64(b.size))))
	}
}

// Earn counts one search.
func (b *Budget) Earn() {
	for {
		spent := b.spent.Load()
		if spent == 0 || b.spent.CompareAndSwap(spent, max(spent-b.perSearch, 0)) {
			return
		}
	}
}

// Spend takes one extra call, and reports whether there was one.
func (b *Budget) Spend() bool {
	for {
		spent := b.spent.Load()
		if spent+whole > b.size {
			return false
		}
		if b.spent.CompareAndSwap(spent, spent+whole) {
			return true
		}
	}
}
