package memory

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// worthShare of the limit is the least that is worth a collection.
	worthShare = 0.01

	// Collections are at least minGap apart, and take at most one part in spacing of the time.
	minGap  = 100 * time.Millisecond
	spacing = 10
)

// A Reclaimer forces a garbage collection when that is likely to free memory that
// is needed. With no garbage in sight it does nothing, however full the process is.
type Reclaimer struct {
	Collect func() // such as runtime.GC

	claimed int64        // the most that tasks have held, under pressure, since the last collection
	due     atomic.Int64 // on the caller's clock
	wg      sync.WaitGroup
}

// Pressure says what the guard is doing about memory.
type Pressure struct {
	High       bool // usage is at the level of duress, whoever holds it
	Cancelling bool // tasks hold too much
	Draining   bool // work is being refused, and some has ended
}

// Consider starts a collection in the background if one is called for.
func (r *Reclaimer) Consider(now time.Duration, u Usage, p Pressure) {
	if p.Cancelling {
		r.claimed = max(r.claimed, u.Claimed)
	}
	worth := max(int64(worthShare*float64(u.Limit)), 1)
	// What ended tasks held counts as in use until a collection, and a server that
	// refuses its work allocates too little to start one.
	released := r.claimed-u.Claimed >= worth || p.Draining
	// Go knows nothing of the kernel's limit, and would let garbage run into it.
	crowded := p.High && !u.Soft && u.Fresh >= max(u.Limit-u.Used, worth)
	if !released && !crowded || now < time.Duration(r.due.Load()) {
		return
	}
	r.claimed = 0
	r.due.Store(math.MaxInt64)
	r.wg.Go(func() {
		start := time.Now()
		r.Collect()
		r.due.Store(int64(now + max(minGap, spacing*time.Since(start))))
	})
}

// Close waits for a collection that is under way.
func (r *Reclaimer) Close() { r.wg.Wait() }
