package task

import (
	"runtime"
	"sync/atomic"
)

// An Alarm lets tasks bring the monitor's next sample forward.
type Alarm struct {
	C      chan struct{} // holds a value while a sample is wanted
	Asleep atomic.Bool   // the monitor wants to hear of the next arrival
	Leeway atomic.Int64  // the bytes that tasks may claim before the next sample
}

func (a *Alarm) wake() {
	if a.Asleep.Load() && a.Asleep.Swap(false) {
		a.ring()
	}
}

// claim notes that tasks hold n more bytes. A task can take a good part of the memory
// within one time slice, so the task that uses up the leeway yields to the monitor.
func (a *Alarm) claim(n int64) {
	if left := a.Leeway.Add(-n); left < 0 && left+n >= 0 {
		a.ring()
		runtime.Gosched()
	}
}

func (a *Alarm) ring() {
	select {
	case a.C <- struct{}{}:
	default:
	}
}
