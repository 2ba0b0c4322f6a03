package retry

import (
	"math"
	"sync/atomic"
)

// whole is one retry, in the units of a budget.
const whole = 1_000_000

// A budget is a token bucket that searches fill and retries drain. It keeps what
// was spent, so that a healthy engine costs one atomic load.
type budget struct {
	perSearch, size int64
	spent           atomic.Int64
}

func (b *budget) set(perSearch float64, burst int) {
	b.size = int64(min(max(burst, 0), math.MaxInt32)) * whole
	b.perSearch = 0
	if perSearch > 0 {
		b.perSearch = int64(math.Round(min(perSearch*whole, float64(b.size))))
	}
}

func (b *budget) earn() {
	for {
		spent := b.spent.Load()
		if spent == 0 || b.spent.CompareAndSwap(spent, max(spent-b.perSearch, 0)) {
			return
		}
	}
}

func (b *budget) spend() bool {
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
