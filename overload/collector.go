package overload

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// Forced collections are at least minCollectGap apart, and take at most one part
// in collectSpacing of the time.
const (
	minCollectGap  = 100 * time.Millisecond
	collectSpacing = 10
)

// A collector forces a garbage collection when memory is short and there is
// cause to expect that it will help.
//
// What a cancelled task held counts as in use until a collection, and a server
// that refuses its work allocates too little to start one.
type collector struct {
	run func()

	claimed int64        // the most that tasks have held since the last collection
	due     atomic.Int64 // on the Guard's clock
	wg      sync.WaitGroup
}

func (c *collector) consider(s *Settings, now *sample, short shortage) {
	c.claimed = max(c.claimed, now.claimed)
	freed := float64(c.claimed-now.claimed) >= freedShare*float64(now.memoryLimit)
	refusing := now.memoryShare() > min(s.Search.Memory, s.Indexing.Memory)
	if needed := refusing || freed && short.memory; !needed || s.Mode != Enforced || now.at < time.Duration(c.due.Load()) {
		return
	}
	gap, at := minCollectGap, now.at
	if !freed {
		gap = time.Second // the memory may well be live
	}
	c.claimed = now.claimed
	c.due.Store(math.MaxInt64)
	c.wg.Go(func() {
		start := time.Now()
		c.run()
		c.due.Store(int64(at + max(gap, collectSpacing*time.Since(start))))
	})
}

// freedShare is how much of the memory limit tasks must have let go of.
const freedShare = 0.02
