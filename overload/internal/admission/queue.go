package admission

import (
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/internal/units"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

const (
	// A queue must stand for a grace period before load is shed, so that bursts get
	// through; CoDel calls this its interval. Slow searches make long bursts, so the
	// period is measured in searches.
	graceSearches      = 20
	minGrace, maxGrace = 250 * time.Millisecond, 2 * time.Second

	// standingDecay is how many times faster a standing queue is forgotten than it grew.
	standingDecay = 4

	// burstDelay is the queueing delay at which shedding starts without a grace
	// period. It is therefore also the most work that waits in the backlog.
	burstDelay = 500 * time.Millisecond

	// calmAfter is the time without a refusal that ends the shedding.
	calmAfter = 500 * time.Millisecond

	// Arrivals may add backgroundFactor times the delay that background work adds.
	// Below that, refusing would cost many answers and hardly shorten the wait.
	backgroundFactor = 2
)

// A Queue sheds load when the Go scheduler's run queue has a standing delay, much as
// CoDel does for packets. It is safe for concurrent use.
//
// A probe travels through the run queue again and again. Each trip is a round, and a
// round that takes longer than the delay limit is late. The Queue has three phases:
//
//  1. While rounds are on time, every arrival is admitted.
//  2. While they are late for less than the grace period, the excess may be a burst or
//     the start of a flood, so it waits in a backlog. A burst is admitted as soon as
//     arrivals ease. A flood's excess is refused, and has delayed nobody meanwhile.
//  3. After that the Queue sheds: each round admits as much work as the CPU can do
//     within the delay limit, and refuses the rest.
//
// A round ends when the CPU has caught up, so shedding is self-clocking: the CPU stays
// full, and there is no rate to overshoot. Only admitted work counts against a round's
// allowance, so a light load is never refused, however late other work makes the rounds.
//
// One caller in a loop also makes rounds late, but keeps nobody waiting. So refusals
// begin only once an arrival finds another in the backlog, which proves a second caller.
type Queue struct {
	mu       sync.Mutex
	forecast Forecast
	backlog  backlog
	closed   bool

	standing  time.Duration // how long rounds have been late, up to the grace period
	shedding  bool
	shedUntil time.Duration // the clock at which shedding ends, unless more is refused

	round, last round         // the current one, and the one before
	longest     time.Duration // the length of the longest since the last sample
}

// A round is one trip of the probe. Work is measured as the CPU time that it is expected to cost.
type round struct {
	began, length     time.Duration
	arrived           time.Duration                 // the work of all arrivals
	booked            [task.NumRoutes]time.Duration // the work that was admitted
	admitted, refused bool                          // any arrival was
	outrun            bool                          // work arrived faster than it was done
}

// NewQueue returns a Queue that admits everything until rounds are late.
func NewQueue() *Queue { return &Queue{backlog: backlog{decisions: make(chan *Refusal, maxBacklog)}} }

// A Forecast estimates, for each route, how much delay work adds to a round.
type Forecast struct {
	Cores      float64
	Cost       [task.NumRoutes]time.Duration // added by each arrival
	Background [task.NumRoutes]time.Duration // added by work that no refusal on the route would remove

	// Spare says that the CPU had idle time in the last sample. Cost may then be far too
	// high, since background work is told from searches only on a full CPU.
	Spare bool
}

func (f *Forecast) grace() time.Duration {
	cpu := time.Duration(float64(f.Cost[task.Search]) * f.Cores)
	return min(max(graceSearches*cpu, minGrace), maxGrace)
}

// allowance returns how much work one round admits on a route.
func (f *Forecast) allowance(route task.Route, limit time.Duration) time.Duration {
	return max(limit, backgroundFactor*f.Background[route])
}

// Expect sets the forecast. It is called once for each sample.
func (q *Queue) Expect(f Forecast) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.forecast = f
	if f.Spare && q.backlog.atLastSample { // waiting beside an idle CPU helps nobody
		q.backlog.decideAll(nil)
	}
	q.backlog.atLastSample = q.backlog.count > 0
}

// Admit returns why an arrival should be refused, or nil. age is how long the
// current round has lasted, and limit is the delay that the route may add.
//
// If queued is true, the arrival has joined the backlog. The caller must make sure
// that a round is under way, and then call Wait.
func (q *Queue) Admit(route task.Route, age, limit time.Duration, mayQueue bool) (r *Refusal, queued bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	round := &q.round
	if !q.shedding && age >= limit && (age >= burstDelay || q.standing > 0 && q.standing+age >= q.forecast.grace()) {
		q.shedding = true
		for route, work := range round.booked { // the work beyond the limit has been done by now
			round.booked[route] = min(work, limit)
		}
	}
	ahead, cost := round.booked[task.Search], q.forecast.Cost[route]
	if route == task.Indexing { // indexing yields to search
		ahead += round.booked[task.Indexing]
	}
	round.arrived += cost
	if allowed := q.forecast.allowance(route, limit); ahead >= allowed {
		full := q.backlog.full(max(burstDelay, q.forecast.grace()))
		refusing := round.refused || round.began < q.shedUntil
		alone := mayQueue && !refusing && q.backlog.count == 0 && ahead == round.booked[route]
		if q.shedding && !alone || full && !q.forecast.Spare {
			round.refused = true
			return delayRefusal(ahead, allowed), false
		}
		if mayQueue && !full && (age > 0 || q.shedding) && cost > 0 && !q.closed {
			q.backlog.count++
			q.backlog.work += cost
			return nil, true
		}
	}
	round.booked[route] += cost
	round.admitted = true
	return nil, false
}

func delayRefusal(delay, limit time.Duration) *Refusal {
	return &Refusal{QueueDelay, units.Duration(delay), units.Duration(limit)}
}

// EndRound takes the length of a round, and the length from which a round is late. It
// reports whether the next round should start at once, and not with the next sample.
func (q *Queue) EndRound(now, length, lateAfter time.Duration) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	ended, wasShedding := q.round, q.shedding
	span, grace := now-ended.began, q.forecast.grace()
	ended.length, ended.outrun = length, q.backlog.count > 1 && ended.arrived > span
	switch {
	case q.backlog.count > 0:
		q.standing = min(q.standing+span, grace)
	case length < lateAfter:
		// A new connection queues twice, to be accepted and to be read, and the probe
		// can slip in between. So one timely round does not clear a standing queue.
		q.standing = max(q.standing-standingDecay*span, 0)
	case ended.admitted: // a late round without work kept nobody waiting
		q.standing = min(q.standing+length, grace)
	}

	if wasShedding && ended.refused || ended.outrun && q.standing == grace { // a flood
		q.shedUntil = now + calmAfter
		q.backlog.decideAll(delayRefusal(q.backlog.work+lateAfter, lateAfter))
	} else if !ended.outrun && !q.last.outrun { // a burst, which takes two calm rounds for the same reason
		q.backlog.decide(q.forecast.allowance(task.Search, lateAfter), nil)
	}
	q.shedding = now < q.shedUntil || q.standing == grace

	q.round, q.last, q.longest = round{began: now}, ended, max(q.longest, length)
	delayed := length >= lateAfter/4
	if wasShedding && q.shedding && delayed {
		for route := range task.NumRoutes { // work beyond one round's allowance is still to be done
			q.round.booked[route] = max(ended.booked[route]-q.forecast.allowance(route, lateAfter), 0)
		}
	}
	return q.shedding || q.standing > 0 || delayed || q.backlog.count > 0
}

// Close admits the backlog, and queues nothing more.
func (q *Queue) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.backlog.decideAll(nil)
}

// LongestWait returns the longest queueing delay since it was last called, given
// the age of the current round.
func (q *Queue) LongestWait(age time.Duration) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	wait := max(q.longest, age)
	if age > 0 {
		wait = max(wait, q.last.length) // the current round may turn out as long as the last
	}
	q.longest = 0
	return wait
}
