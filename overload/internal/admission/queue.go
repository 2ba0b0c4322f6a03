package admission

import (
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/internal/units"
	"github.com/otelsearch/otelsearch/overload/internal/task"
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

	// calmAfter is how long without a refusal ends the shedding.
	calmAfter = 500 * time.Millisecond

	// Arrivals may add backgroundFactor times what background work adds to a round.
	// Below that, refusing would cost many answers and shorten the wait but little.
	backgroundFactor = 2
)

// A Queue decides admission from the scheduler's queue. It is safe for concurrent use.
//
// A probe's trips through that queue divide time into rounds, and a round that
// takes too long is late. After a run of late rounds the Queue sheds: each round
// admits as much work as the CPU does in the allowed delay, and refuses the rest.
// A round ends when the CPU has caught up, so the CPU itself sets the pace. It
// stays full, only the excess is refused, and there is no rate to overshoot.
//
// Only admitted work counts against the allowance. However late other work makes
// the rounds, a light load is never refused.
type Queue struct {
	mu       sync.Mutex
	forecast Forecast

	standing time.Duration // how long rounds have been late
	shedding bool
	calm     time.Duration                 // the clock at which shedding ends
	booked   [task.NumRoutes]time.Duration // the work admitted to this round while shedding
	refusals [task.NumRoutes]*Refusal      // of this round

	admitted      bool          // in this round
	began         time.Duration // the clock at the end of the last round
	last, longest time.Duration // lengths: of that round, and since the last sample
}

// A Forecast says what lengthens a round.
type Forecast struct {
	Cores      float64
	Cost       [task.NumRoutes]time.Duration // each arrival
	Background [task.NumRoutes]time.Duration // work that no refusal on the route would remove
}

func (f *Forecast) grace() time.Duration {
	cpu := time.Duration(float64(f.Cost[task.Search]) * f.Cores)
	return min(max(graceSearches*cpu, minGrace), maxGrace)
}

func (f *Forecast) allowance(route task.Route, limit time.Duration) time.Duration {
	return max(limit, backgroundFactor*f.Background[route])
}

// Expect sets the forecast.
func (q *Queue) Expect(f Forecast) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.forecast = f
}

// Admit returns why an arrival should be refused, or nil. Age is how long the
// present round has lasted, and limit is the delay that the route may add.
func (q *Queue) Admit(route task.Route, age, limit time.Duration) *Refusal {
	q.mu.Lock()
	defer q.mu.Unlock()
	if age >= limit && (age >= burstDelay || q.standing > 0 && q.standing+age >= q.forecast.grace()) {
		q.shedding = true
	}
	if q.shedding {
		ahead := q.booked[task.Search]
		if route == task.Indexing { // it yields to search
			ahead += q.booked[task.Indexing]
		}
		if allowed := q.forecast.allowance(route, limit); ahead >= allowed {
			if q.refusals[route] == nil {
				q.refusals[route] = &Refusal{QueueDelay, units.Duration(ahead), units.Duration(allowed)}
			}
			return q.refusals[route]
		}
		q.booked[route] += q.forecast.Cost[route]
	}
	q.admitted = true
	return nil
}

// EndRound takes the length of a round, and that from which one is late. It reports
// whether the queue needs closer watching than one round for each sample.
func (q *Queue) EndRound(now, length, lateAfter time.Duration) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	grace := q.forecast.grace()
	if length < lateAfter {
		// New connections queue twice, to be accepted and to be read, and a
		// round can slip between. So one timely round does not clear the record.
		q.standing = max(q.standing-standingDecay*(now-q.began), 0)
	} else if q.admitted { // or else it kept nobody waiting
		q.standing = min(q.standing+length, grace)
	}
	if q.refusals != [task.NumRoutes]*Refusal{} {
		q.calm = now + calmAfter
	}
	q.shedding = now < q.calm || q.standing == grace
	queued := length >= lateAfter/4
	for route := range task.NumRoutes {
		if q.shedding && queued {
			// What was booked beyond one round's worth is still to be done.
			q.booked[route] = max(q.booked[route]-q.forecast.allowance(route, lateAfter), 0)
		} else {
			q.booked[route] = 0
		}
		q.refusals[route] = nil
	}
	q.admitted = false
	q.began, q.last, q.longest = now, length, max(q.longest, length)
	return q.shedding || q.standing > 0 || queued
}

// LongestWait returns the longest wait since it was last called, given the age of
// the present round.
func (q *Queue) LongestWait(age time.Duration) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	wait := max(q.longest, age)
	if age > 0 {
		wait = max(wait, q.last) // this round may turn out as long
	}
	q.longest = 0
	return wait
}
