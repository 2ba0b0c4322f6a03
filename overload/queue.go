package overload

import (
	"sync"
	"time"
)

const (
	// A queue must stand for a grace period before it is cut, so that bursts get
	// through. Slow searches make long bursts, so it is measured in searches.
	graceSearches      = 20
	minGrace, maxGrace = 250 * time.Millisecond, 2 * time.Second

	// standingDecay is how much faster than it grew a standing queue is forgotten.
	standingDecay = 4

	// burstDelay is the wait that no grace period excuses.
	burstDelay = 500 * time.Millisecond

	// staleFactor times its limit is the wait at which a standing queue refuses
	// work whatever it is thought to cost.
	staleFactor = 4

	// calmAfter is how long without a refusal ends the shedding.
	calmAfter = 500 * time.Millisecond
)

// A queue decides admission from the scheduler's queue.
//
// The probe's trips through that queue divide time into rounds, and a round that
// takes too long is late. After a run of late rounds the queue sheds: each round
// admits as much work as the CPU does in the allowed delay, and refuses the rest.
// A round ends when the CPU has caught up, so the CPU itself sets the pace. It
// stays full, only the excess is refused, and there is no rate to overshoot.
type queue struct {
	mu    sync.Mutex
	cost  time.Duration // how much a search lengthens a round
	grace time.Duration

	standing time.Duration // how long rounds have been late
	shedding bool
	calm     time.Duration // the clock at which shedding ends
	booked   time.Duration // the work admitted to this round while shedding

	admitted, refused bool          // in this round
	began             time.Duration // the clock at the end of the last round
	last, longest     time.Duration // lengths: of that round, and since the last sample
}

// admit decides on work that has waited at least age. It returns the delay that
// a refusal is based on.
func (q *queue) admit(age, bound time.Duration) (delay time.Duration, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if age >= bound && (age >= burstDelay || q.standing > 0 && q.standing+age >= max(q.grace, minGrace)) {
		q.shedding = true
	}
	if q.shedding {
		if q.booked >= bound || age/staleFactor >= bound {
			q.refused = true
			return max(q.booked, age), false
		}
		q.booked += q.cost
	}
	q.admitted = true
	return 0, true
}

// endRound takes the length of a round. It reports whether the queue needs
// closer watching than one round for each sample.
func (q *queue) endRound(now, length, lateAfter time.Duration) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	grace := max(q.grace, minGrace)
	if length < lateAfter {
		// New connections queue twice, to be accepted and to be read, and a
		// round can slip between. So one timely round does not clear the record.
		q.standing = max(q.standing-standingDecay*(now-q.began), 0)
	} else if q.admitted { // or else it kept nobody waiting
		q.standing = min(q.standing+length, grace)
	}
	if q.refused {
		q.calm = now + calmAfter
	}
	q.shedding = now < q.calm || q.standing == grace
	queued := length >= lateAfter/4
	if q.shedding && queued {
		q.booked = max(q.booked-lateAfter, 0)
	} else {
		q.booked = 0
	}
	q.admitted, q.refused = false, false
	q.began, q.last, q.longest = now, length, max(q.longest, length)
	return q.shedding || q.standing > 0 || queued
}

// expect sets the CPU time of a search, and the cores that share the work.
func (q *queue) expect(searchCPU time.Duration, cores float64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.cost, q.grace = scale(searchCPU, 1/cores), min(graceSearches*searchCPU, maxGrace)
}

// longestWait returns the longest wait since it was last called, given the age of
// the present round.
func (q *queue) longestWait(age time.Duration) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	wait := max(q.longest, age)
	if age > 0 {
		wait = max(wait, q.last) // this round may turn out as long
	}
	q.longest = 0
	return wait
}

func (g *Guard) probeReturned(wait time.Duration) (again bool) {
	return g.queue.endRound(g.now(), wait, g.settings.Load().lateAfter())
}
