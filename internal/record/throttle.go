package record

import (
	"sync/atomic"
	"time"
)

// A Throttle allows one event a minute. The zero value is ready to use.
type Throttle struct{ next atomic.Int64 }

// Allow reports whether an event may happen now.
func (t *Throttle) Allow() bool {
	now, next := time.Now(), t.next.Load()
	return now.UnixNano() >= next && t.next.CompareAndSwap(next, now.Add(time.Minute).UnixNano())
}
