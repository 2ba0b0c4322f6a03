// Package cpu attributes the process's CPU time: to each running task, to the
// average search, and to background work that is no task at all.
//
// Go keeps no CPU time by goroutine. So while the CPU is busy, what the process
// uses is shared among the goroutines that a profile finds running, and charged to
// the tasks whose labels they carry. Among thousands of goroutines a profile is
// slow, and there a task is also timed by how it checks its context.
package cpu

import (
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/rolling"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

const (
	// TimeSlice is about how long Go lets a goroutine run while others wait.
	TimeSlice = 20 * time.Millisecond

	// Interval is the time between samples that an Accountant expects.
	Interval = 25 * time.Millisecond

	// profileCost is about what one goroutine adds to the cost of a profile.
	profileCost = 10 * time.Microsecond

	// Between profiles, the CPU must be busy for this many times a profile's cost. Each
	// value trades the profiles' overhead against how soon they find a costly task.
	eagerSpacing  = 3   // some task may be CPU-bound
	lazySpacing   = 50  // tasks only seem to wait, or there may be background work
	seldomSpacing = 500 // a plain flood, which needs all of the CPU for searches

	// From manyGoroutines on, a profile takes a fifth of each Interval, so tasks are
	// also timed by their calls to their context's Err and Done, called checks. That
	// slows a tight loop, so it is not done where a profile will do.
	manyGoroutines = 500

	// Checks are still timed for checksLinger after the CPU was last busy, so that the
	// next heavy task is timed, and yields, from its start.
	checksLinger = 2 * time.Second

	// A task that is timed for leastTimed in one sample is CPU-bound.
	leastTimed = 2 * time.Millisecond
)

// A Sample is what happened since the one before.
type Sample struct {
	At, Span time.Duration // on the tasks' clock
	task.Traffic
	Tasks []*task.Task // those that are running

	Cores      float64       // that the process may use
	Used       time.Duration // its CPU time
	Wait       time.Duration // the longest in the scheduler's queue
	Goroutines int
}

// isSuspect reports whether t has run for so long that it is either blocked or
// CPU-bound. In a flood, a short task may also have sat out a pass of the
// scheduler's queue.
func (s *Sample) isSuspect(t *task.Task) bool {
	if s.Refused > 0 {
		return s.At-t.Start >= TimeSlice+s.Wait
	}
	return s.At-t.Start >= TimeSlice
}

// An Accountant charges tasks for the CPU, and learns what is usual. It is not safe
// for concurrent use.
type Accountant struct {
	profiler   profiler
	busyPeriod busyPeriod
	timed      map[*task.Task]time.Duration // by their checks, in the last sample
	usual      usual

	checksUntil time.Duration // on the tasks' clock
}

// A busyPeriod is the state of one unbroken stretch of busy samples.
type busyPeriod struct {
	profiled bool
	last     findings

	// Since the last profile:
	span, used  time.Duration       // the time, and the CPU
	unexplained time.Duration       // the part of span in which no task was timed
	timed       map[*task.Task]bool // the tasks that were
}

// findings are what a profile showed.
type findings struct {
	seen     map[*task.Task]int // for tasks that were running, in how many profiles in a row
	waiters  bool               // there were old tasks, and none of them was running
	indexing int                // running goroutines of indexing tasks
	others   int                // running goroutines outside any task

	// Goroutines outside any task that two profiles in a row saw are background work.
	background int     // goroutines
	cores      float64 // what they use
}

// NewAccountant returns an Accountant. Running must count the goroutines that are using a
// CPU by their value of [task.Label], with those that have none under "".
func NewAccountant(running func() map[string]int) *Accountant {
	return &Accountant{profiler: profiler{running: running}, timed: make(map[*task.Task]time.Duration)}
}

// Checks returns what to tell [task.Tracker.TimeChecks] until the next sample. mayYield
// says whether a CPU-bound task may be made to yield to others.
func (a *Accountant) Checks(s *Sample, busy, mayYield bool) (yieldAfter time.Duration) {
	if busy {
		a.checksUntil = s.At + checksLinger
	}
	usual := time.Duration(a.usual.perAdmission.Value())
	switch {
	case s.At >= a.checksUntil || s.Goroutines < manyGoroutines:
		return 0
	case mayYield && usual > 0 && outlierFactor*usual < TimeSlice:
		// Until a heavy task has used enough to be cancelled, each of its time slices
		// would hold up many searches.
		return TimeSlice / 2
	default:
		// Where searches are long, short slices would only make them all finish late.
		return math.MaxInt64
	}
}

// Close waits for a profile that is under way.
func (a *Accountant) Close() { a.profiler.wg.Wait() }

// Account charges tasks for a sample. Busy says that the CPU was full while there
// was traffic; otherwise nobody is charged, and no profile is taken.
func (a *Accountant) Account(s *Sample, busy bool) {
	p := a.profiler.poll()
	seen := a.chargeTimed(s)
	if !busy {
		a.busyPeriod = busyPeriod{}
		if len(s.Tasks) > 0 || s.Admitted > 0 || s.Searches > 0 {
			a.usual.learn(s, s.Used-seen, true)
		}
		return
	}

	sp := &a.busyPeriod
	sp.span += s.Span
	sp.used += s.Used
	if seen == 0 {
		sp.unexplained += s.Span
	}
	suspects := slices.ContainsFunc(s.Tasks, s.isSuspect)
	backgroundSpan := s.Span
	if p != nil {
		if !sp.profiled {
			backgroundSpan = sp.span // no background work has been subtracted so far
		}
		seen += a.chargeProfiled(s, p, suspects)
	}
	if sp.wantsProfile(s, suspects) {
		a.profiler.start(s.Tasks)
	}
	// The means wait for a profile if it has yet to say whose CPU this was.
	pending := suspects || !sp.profiled && a.profiler.result != nil
	a.usual.learn(s, s.Used-seen-rolling.Scale(backgroundSpan, sp.last.cores), p != nil || !pending)
}

func (sp *busyPeriod) wantsProfile(s *Sample, suspects bool) bool {
	// A profile that is started now is read with the next sample.
	worth := func(span time.Duration, spacing int) bool {
		return rolling.Scale(span+Interval, s.Cores) >= time.Duration(spacing*s.Goroutines)*profileCost
	}
	switch {
	case suspects && !sp.last.waiters && worth(sp.unexplained, eagerSpacing):
		return true
	case suspects || sp.last.others > 0 || s.Refused == 0 || !sp.profiled && s.Wait >= 2*TimeSlice:
		return worth(sp.span, lazySpacing)
	default:
		return worth(sp.span, seldomSpacing)
	}
}

// chargeTimed charges tasks for the time between their checks of their contexts,
// and returns the sum.
func (a *Accountant) chargeTimed(s *Sample) (sum time.Duration) {
	clear(a.timed)
	for _, t := range s.Tasks {
		if d := t.TakeTimed(); d >= leastTimed {
			a.timed[t] = d
		}
	}
	// A check of a call's context may reach its request's too.
	for t := range a.timed {
		for outer := t.Parent; outer != nil; outer = outer.Parent {
			delete(a.timed, outer)
		}
	}
	for t, d := range a.timed {
		if a.busyPeriod.timed == nil {
			a.busyPeriod.timed = make(map[*task.Task]bool)
		}
		a.busyPeriod.timed[t] = true
		t.Charge(d)
		sum += d
	}
	return sum
}

// chargeProfiled shares out the CPU time between the last profile and p, and
// returns how much of it went to the tasks that were running.
func (a *Accountant) chargeProfiled(s *Sample, p *profile, suspects bool) (sum time.Duration) {
	sp := &a.busyPeriod
	// Each running goroutine has an equal share of a core, but no more than one time slice for each
	// pass of the scheduler's queue. The rest goes to short work that no profile sees.
	share := min(
		float64(sp.used)/float64(sp.span)/float64(max(p.total, 1)),
		float64(TimeSlice)/float64(max(s.Wait, TimeSlice)),
	)
	found := findings{seen: make(map[*task.Task]int), others: p.others, background: min(p.others, sp.last.others)}
	if !sp.profiled { // refusals would begin before a second profile could confirm it
		found.background = p.others
	}
	found.cores = float64(found.background) * share

	for t, goroutines := range p.byTask {
		if t = payer(t); t == nil {
			continue
		}
		if t.Route == task.Indexing {
			found.indexing += goroutines
		}
		for outer := t; outer != nil; outer = outer.Parent {
			found.seen[outer] = sp.last.seen[outer] + 1
		}
		if sp.timed[t] {
			continue // it has paid already
		}
		cores, span := float64(goroutines)*share, min(sp.span, s.At-t.Start)
		sum += rolling.Scale(span, cores)
		if t.CPU() == 0 {
			span = min(span, Interval) // it may have waited until just then
		}
		t.Charge(rolling.Scale(span, cores))
	}
	found.waiters = suspects && len(found.seen) == 0
	*sp = busyPeriod{profiled: true, last: found}
	return sum
}

// payer returns the task that pays for what t was seen to use: t itself, or the
// one that it ran within if it has completed since. It may be nil.
func payer(t *task.Task) *task.Task {
	for t != nil && t.Ended() {
		if t.Cancellation() != nil {
			return nil
		}
		t = t.Parent
	}
	return t
}

// CPUBound reports whether t keeps running now, so that cancelling it would
// free CPU. One profile is not enough: it may catch a blocked task as it wakes.
func (a *Accountant) CPUBound(t *task.Task) bool {
	return a.busyPeriod.last.seen[t] >= 2 || a.timed[t] > 0
}

// Active returns how many admitted tasks were last found using the CPU.
func (a *Accountant) Active() int {
	profiled := 0
	for t := range a.busyPeriod.last.seen {
		if t.Parent == nil {
			profiled++
		}
	}
	return max(profiled, len(a.timed))
}

// Background returns how long each pass of the scheduler's queue is held up by
// work that no refusal on the route would remove.
func (a *Accountant) Background(route task.Route, cores float64) time.Duration {
	goroutines := a.busyPeriod.last.background
	if route == task.Search {
		goroutines += a.busyPeriod.last.indexing
	}
	return rolling.Scale(TimeSlice, float64(goroutines)/cores)
}
