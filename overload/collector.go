package overload

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// freedShare of the memory limit, once tasks have let go of it, is worth collecting.
	freedShare = 0.02

	// Collections are this far apart after tasks have freed memory, and this far
	// when it may well be live. They take at most one part in collectSpacing of the time.
	freedGap, blindGap = 100 * time.Millisecond, time.Second
	collectSpacing     = 10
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
	if s.Mode != Enforced || now.at < time.Duration(c.due.Load()) {
		return
	}
	var gap time.Duration
	switch {
	case short.memory && float64(c.claimed-now.claimed) >= freedShare*float64(now.memoryLimit):
		gap = freedGap
	case now.memoryShare() > min(s.Search.Memory, s.Indexing.Memory):
		gap = blindGap
	default:
		return
	}
	at := now.at
	c.claimed = now.claimed
	c.due.Store(math.MaxInt64)
	c.wg.Go(func() {
		start := time.Now()
		c.run()
		c.due.Store(int64(at + max(gap, collectSpacing*time.Since(start))))
	})
}
