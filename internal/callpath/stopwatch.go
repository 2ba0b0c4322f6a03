package callpath

import (
	"sync"
	"time"
)

var epoch = time.Now()

// Now returns the time since the process started. It reads the monotonic clock
// alone, where [time.Now] reads two clocks.
func Now() time.Duration { return time.Since(epoch) }

// A Stopwatch adds up the time that a call spends at a gate, so that a fan-out or
// a chain does not take a wait for a turn to be the engine's latency. A call may
// reach several gates, at once too.
type Stopwatch struct {
	Outer *Stopwatch // of the call that this one is part of, or nil

	mu           sync.Mutex
	running      int // how many inner calls are at a gate
	since, total time.Duration
}

// Start notes that the call has reached a gate. A nil Stopwatch does nothing.
func (s *Stopwatch) Start() {
	if s != nil {
		s.add(1, Now())
	}
}

// Stop notes that the gate has admitted or refused the call, at a time given by [Now].
func (s *Stopwatch) Stop(now time.Duration) { s.add(-1, now) }

func (s *Stopwatch) add(delta int, now time.Duration) {
	for ; s != nil; s = s.Outer {
		s.mu.Lock()
		if s.running == 0 {
			s.since = now
		}
		if s.running += delta; s.running == 0 {
			s.total += now - s.since
		}
		s.mu.Unlock()
	}
}

// Read returns the time so far, and whether the call is at a gate now.
func (s *Stopwatch) Read() (total time.Duration, running bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running > 0 {
		return s.total + Now() - s.since, true
	}
	return s.total, false
}
