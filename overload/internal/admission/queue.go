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

	// burstDelay is the wait that no grace period excuses, and so the most work
	// that is held back.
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
// Before it sheds, the Queue cannot know whether the excess is a burst or the start
// of a flood, so it holds that back. A burst is let in as soon as arrivals ease. A
// flood's excess is refused in the end, and has delayed nobody meanwhile.
//
// Only admitted work counts against the allowance. However late other work makes
// the rounds, a light load is never refused.
type Queue struct {
	mu       sync.Mutex
	forecast Forecast

	standing time.Duration // how long rounds have been late
	shedding bool
	calm     time.Duration                 // the clock at which shedding ends
	booked   [task.NumRoutes]time.Duration // the work admitted to this round
	refusals [task.NumRoutes]*Refusal      // of this round
	closed   bool

	held         held
	heldAtSample bool // some were held when Expect was last called

	admitted      bool          // in this round
	arrived       time.Duration // the work that arrived in it
	outran        bool          // in the last round, work came faster than it was done
	began         time.Duration // the clock at the end of the last round
	last, longest time.Duration // lengths: of that round, and since the last sample
}

// NewQueue returns a Queue that admits everything until rounds are late.
func NewQueue() *Queue { return &Queue{held: held{decisions: make(chan *Refusal, maxHeld)}} }

// A Forecast says what lengthens a round.
type Forecast struct {
	Cores      float64
	Cost       [task.NumRoutes]time.Duration // each arrival
	Background [task.NumRoutes]time.Duration // work that no refusal on the route would remove

	// Spare says that the CPU had time to spare in the last sample. Cost may then be far
	// too high, since background work is told from searches only on a full CPU.
	Spare bool
}

func (f *Forecast) grace() time.Duration {
	cpu := time.Duration(float64(f.Cost[task.Search]) * f.Cores)
	return min(max(graceSearches*cpu, minGrace), maxGrace)
}

func (f *Forecast) allowance(route task.Route, limit time.Duration) time.Duration {
	return max(limit, backgroundFactor*f.Background[route])
}

// Expect sets the forecast. It is called once for each sample.
func (q *Queue) Expect(f Forecast) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.forecast = f
	if f.Spare && q.heldAtSample { // they have waited beside an idle CPU, which helps nobody
		q.held.decideAll(nil)
	}
	q.heldAtSample = q.held.count > 0
}

// Admit returns why an arrival should be refused, or nil. Age is how long the
// present round has lasted, and limit is the delay that the route may add.
//
// If it holds the arrival back, the caller must see to it that a round is under
// way, and then call Wait.
func (q *Queue) Admit(route task.Route, age, limit time.Duration, mayHold bool) (r *Refusal, holds bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.shedding && age >= limit && (age >= burstDelay || q.standing > 0 && q.standing+age >= q.forecast.grace()) {
		q.shedding = true
		for route, work := range q.booked { // what went beyond that has been done by now
			q.booked[route] = min(work, limit)
		}
	}
	ahead, cost := q.booked[task.Search], q.forecast.Cost[route]
	if route == task.Indexing { // it yields to search
		ahead += q.booked[task.Indexing]
	}
	q.arrived += cost
	if allowed := q.forecast.allowance(route, limit); ahead >= allowed {
		full := q.held.full(max(burstDelay, q.forecast.grace()))
		if q.shedding || full && !q.forecast.Spare {
			if q.refusals[route] == nil {
				q.refusals[route] = delayRefusal(ahead, allowed)
			}
			return q.refusals[route], false
		}
		if mayHold && !full && age > 0 && cost > 0 && !q.closed {
			q.held.count++
			q.held.work += cost
			return nil, true
		}
	}
	q.booked[route] += cost
	q.admitted = true
	return nil, false
}

func delayRefusal(delay, limit time.Duration) *Refusal {
	return &Refusal{QueueDelay, units.Duration(delay), units.Duration(limit)}
}

// EndRound takes the length of a round, and that from which one is late. It reports
// whether the queue needs closer watching than one round for each sample.
func (q *Queue) EndRound(now, length, lateAfter time.Duration) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	span, grace := now-q.began, q.forecast.grace()
	switch {
	case q.held.count > 0:
		q.standing = min(q.standing+span, grace)
	case length < lateAfter:
		// New connections queue twice, to be accepted and to be read, and a
		// round can slip between. So one timely round does not clear the record.
		q.standing = max(q.standing-standingDecay*span, 0)
	case q.admitted: // or else it kept nobody waiting
		q.standing = min(q.standing+length, grace)
	}

	wasShedding := q.shedding
	refused := wasShedding && q.refusals != [task.NumRoutes]*Refusal{}
	outrun := q.held.count > 0 && q.arrived > span // work comes faster than it is done
	if refused || outrun && q.standing == grace {  // a flood
		q.calm = now + calmAfter
		if q.held.count > 0 {
			q.held.decideAll(delayRefusal(q.held.work+lateAfter, lateAfter))
		}
	} else if !outrun && !q.outran { // a burst; again, one round could have slipped between
		q.held.decide(q.forecast.allowance(task.Search, lateAfter), nil)
	}
	q.shedding = now < q.calm || q.standing == grace

	queued := length >= lateAfter/4
	for route := range task.NumRoutes {
		if wasShedding && q.shedding && queued {
			// What was booked beyond one round's worth is still to be done.
			q.booked[route] = max(q.booked[route]-q.forecast.allowance(route, lateAfter), 0)
		} else {
			q.booked[route] = 0
		}
		q.refusals[route] = nil
	}
	q.admitted, q.arrived, q.outran = false, 0, outrun
	q.began, q.last, q.longest = now, length, max(q.longest, length)
	return q.shedding || q.standing > 0 || queued || q.held.count > 0
}

// Close lets in whatever is held back, and holds nothing more.
func (q *Queue) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.held.decideAll(nil)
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
