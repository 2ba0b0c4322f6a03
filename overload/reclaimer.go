package overload

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/usage"
)

const (
	// collectShare of the memory limit is the least that is worth a collection.
	collectShare = 0.01

	// Collections are at least collectGap apart, and take at most one part in collectSpacing of the time.
	collectGap     = 100 * time.Millisecond
	collectSpacing = 10
)

// A reclaimer forces a garbage collection when that is likely to free memory that
// is needed. With no garbage in sight it does nothing, however full the process is.
type reclaimer struct {
	collect func() // runtime.GC, except in tests
	running sync.WaitGroup

	claimed int64        // the most that tasks have held, under duress, since the last collection
	due     atomic.Int64 // on the tasks' clock
}

// consider starts a collection in the background if one is called for. short says that
// memory is under duress, and refusing that work is being refused for memory.
func (r *reclaimer) consider(now *usage.Sample, d *Duress, short, refusing bool) {
	memory, worth := &now.Memory, now.Memory.Part(collectShare)
	if short {
		r.claimed = max(r.claimed, memory.Claimed)
	}
	// What ended tasks held counts as in use until a collection, and a server that
	// refuses its work allocates too little to start one.
	released := r.claimed-memory.Claimed >= worth || refusing && now.Ended > 0
	// Go knows nothing of the kernel's limit, and would let garbage run into it.
	crowded := !memory.Soft && memory.Share() >= d.Memory && memory.Fresh >= max(memory.Limit-memory.Used, worth)
	if !released && !crowded || now.At < time.Duration(r.due.Load()) {
		return
	}
	r.claimed = 0
	r.due.Store(math.MaxInt64)
	r.running.Go(func() {
		start := time.Now()
		r.collect()
		r.due.Store(int64(now.At + max(collectGap, collectSpacing*time.Since(start))))
	})
}
