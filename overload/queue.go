package overload

import (
	"sync"
	"time"
)

const (
	// A queue must stand for a grace period before it is cut, so that bursts get
	// through. Slow searches make long bursts, so it is measured in searches.
	graceSearches      = 20
	minGrace, maxGrace = 300 * time.Millisecond, 2 * time.Second

	// burstDelay is the wait that no grace period excuses.
	burstDelay = 500 * time.Millisecond

	// calmAfter is how long without a refusal ends the shedding.
	calmAfter = 500 * time.Millisecond
)

// A queue decides admission from the scheduler's queue.
//
// The probe's trips through that queue divide time into rounds, and a round that
// takes too long is late. After a run of late rounds the queue sheds: in each
// round it admits work until the round is late, and refuses the rest, which
// empties the queue in moments. So the CPU stays full, what is admitted is fresh,
// and refusals stop when the excess does.
//
// Work that starts after its admission, on another goroutine, lengthens only a
// later round. So a round also has a window: as many tasks as would have fitted
// in the last late one.
type queue struct {
	mu       sync.Mutex
	grace    time.Duration
	standing time.Duration // the length of the present run of late rounds
	shedding bool
	calm     time.Duration // the clock at which shedding ends

	window            float64
	admitted, refused int           // in this round
	last, lastLate    time.Duration // lengths of rounds
	longest           time.Duration // since the last sample
}

// admit decides on work that has waited at least age. It returns the wait that
// a refusal is based on.
func (q *queue) admit(age, bound time.Duration) (wait time.Duration, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case age >= bound && (q.shedding || age >= burstDelay):
		wait = age
	case q.shedding && float64(q.admitted) >= q.window:
		wait = q.lastLate
	default:
		q.admitted++
		return 0, true
	}
	q.refused++
	return wait, false
}

// endRound takes the length of a round. It reports whether the queue needs
// closer watching than one round per sample.
func (q *queue) endRound(now, length, lateAfter time.Duration) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	late := length >= lateAfter
	if late {
		q.lastLate = length
		q.window = float64(q.admitted) * float64(lateAfter) / float64(length)
		if q.admitted > 0 { // otherwise it kept nobody waiting
			q.standing += length
		}
	} else {
		q.window = min(q.window*1.25+1, 1e9)
		q.standing = 0
	}
	if q.refused > 0 || q.standing >= max(q.grace, minGrace) {
		q.calm = now + calmAfter
	}
	q.shedding = now < q.calm
	q.admitted, q.refused = 0, 0
	q.last, q.longest = length, max(q.longest, length)
	return q.shedding || length >= lateAfter/4
}

// sample returns the longest wait since it was last called, given the age of the
// present round. It also fits the grace period to the CPU time of a search.
func (q *queue) sample(age, searchCPU time.Duration) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.grace = min(graceSearches*searchCPU, maxGrace)
	wait := max(q.longest, age)
	if age > 0 {
		wait = max(wait, q.last)
	}
	q.longest = 0
	return wait
}

// relieve starts the grace period again, because a cancellation has freed CPU.
func (q *queue) relieve() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.standing = 0
}

func (g *Guard) probeReturned(wait time.Duration) (again bool) {
	return g.queue.endRound(g.now(), wait, g.settings.Load().lateAfter())
}
