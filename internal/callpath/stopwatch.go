package callpath

import (
	"sync"
	"time"
)

// A Stopwatch adds up the time that a call spends at a gate, so that a fan-out or
// a chain does not take a wait for a turn to be the engine's latency. A call may
// reach several gates, at once too.
type Stopwatch struct {
	Outer *Stopwatch // of the call that this one is part of, or nil

	mu      sync.Mutex
	running int // how many inner calls are at a gate
	since   time.Time
	total   time.Duration
}

// Start notes that the call has reached a gate.
func (s *Stopwatch) Start() { s.add(1) }

// Stop notes that the gate has admitted or refused the call.
func (s *Stopwatch) Stop() { s.add(-1) }

func (s *Stopwatch) add(delta int) {
	for ; s != nil; s = s.Outer {
		s.mu.Lock()
		if s.running == 0 {
			s.since = time.Now()
		}
		if s.running += delta; s.running == 0 {
			s.total += time.Since(s.since)
		}
		s.mu.Unlock()
	}
}

// Read returns the time so far, and whether the call is at a gate now.
func (s *Stopwatch) Read() (total time.Duration, running bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running > 0 {
		return s.total + time.Since(s.since), true
	}
	return s.total, false
}
