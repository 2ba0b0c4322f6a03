package usage

import (
	"math"
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/task"
)

const (
	// TimeSlice is about how long Go lets a goroutine run while others wait.
	TimeSlice = 20 * time.Millisecond

	// From manyGoroutines on, a profile takes a fifth of each Interval, so checks are
	// timed too. That slows a tight loop, so it is not done where a profile will do.
	manyGoroutines = 500

	// Checks are still timed for checksLinger after the CPU was last busy, so that the
	// next heavy task is timed, and yields, from its start.
	checksLinger = 2 * time.Second

	// A task whose checks show leastChecked of work in one sample is CPU-bound.
	leastChecked = 2 * time.Millisecond
)

// An Accountant charges tasks for the CPU, and learns what is usual. It is not safe
// for concurrent use.
//
// Go keeps no CPU time by goroutine. So while the CPU is busy, what the process uses is
// shared among the goroutines that a profile finds running, and charged to the tasks
// whose labels they carry. Among thousands of goroutines a profile is slow, and there a
// task is also timed by its [task.Checks].
type Accountant struct {
	// Profile counts the goroutines that are using a CPU by their value of [task.Label],
	// with those that have none under "".
	Profile func() map[string]int

	pending chan *profile // nil unless a profile is under way
	period  busyPeriod

	// CPU time for each completed search, and for each admitted one. The two differ
	// while blocked tasks pile up.
	perSearch, perAdmission Mean
	elapsed                 [task.NumRoutes]Mean

	checked     map[*task.Task]time.Duration // the work that checks showed in the last sample
	checksUntil time.Duration                // on the tasks' clock
}

// A busyPeriod is the state of one unbroken stretch of busy samples.
type busyPeriod struct {
	// What the last profile showed.
	profiled        bool
	seen            map[*task.Task]int // for tasks that were running, in how many profiles in a row
	waiters         bool               // there were old tasks, and none of them was running
	indexing        int                // running goroutines of indexing tasks
	others          int                // running goroutines outside any task
	background      int                // as many of the others as the profile before saw too,
	backgroundCores float64            // and what they use

	// Since that profile.
	span, used  time.Duration       // the time, and the CPU
	unexplained time.Duration       // the part of span in which checks showed no work
	paid        map[*task.Task]bool // the tasks that were charged by their checks
}

// Account charges tasks for a sample. busy says that the CPU was full while there
// was traffic; otherwise no profile is taken.
func (a *Accountant) Account(s *Sample, busy bool) {
	var p *profile
	select {
	case p = <-a.pending:
		a.pending = nil
	default:
	}
	unseen := s.Used - a.chargeByChecks(s)
	b := &a.period
	if !busy {
		*b = busyPeriod{}
		if len(s.Tasks) > 0 || s.Admitted > 0 || s.CPU.Tasks > 0 {
			a.learn(s, unseen, true)
		}
		return
	}

	a.checksUntil = s.At + checksLinger
	b.span += s.Span
	b.used += s.Used
	if len(a.checked) == 0 {
		b.unexplained += s.Span
	}
	suspects, backgroundSpan := s.hasSuspects(), s.Span
	if p != nil {
		if !b.profiled {
			backgroundSpan = b.span // no background work has been subtracted so far
		}
		unseen -= b.chargeByProfile(s, p, suspects)
	}
	if a.pending == nil && b.wantsProfile(s, suspects) {
		// With many goroutines, a profile takes longer than memory could go unwatched.
		result := make(chan *profile, 1)
		go func() { result <- newProfile(a.Profile(), s.Tasks) }()
		a.pending = result
	}
	// The means wait for a profile if it has yet to say whose CPU this was.
	unsure := suspects || !b.profiled && a.pending != nil
	a.learn(s, unseen-Scale(backgroundSpan, b.backgroundCores), p != nil || !unsure)
}

// Close waits for a profile that is under way.
func (a *Accountant) Close() {
	if a.pending != nil {
		<-a.pending
	}
}

// chargeByChecks charges tasks for the work that their checks show, and returns the sum.
func (a *Accountant) chargeByChecks(s *Sample) (sum time.Duration) {
	a.checked = make(map[*task.Task]time.Duration)
	for _, t := range s.Tasks {
		if d := t.Checks.Take(); d >= leastChecked {
			a.checked[t] = d
		}
	}
	// A check of a call's context may reach its request's too.
	for t := range a.checked {
		for outer := t.Parent; outer != nil; outer = outer.Parent {
			delete(a.checked, outer)
		}
	}
	for t, d := range a.checked {
		if a.period.paid == nil {
			a.period.paid = make(map[*task.Task]bool)
		}
		a.period.paid[t] = true
		t.Charge(d)
		sum += d
	}
	return sum
}

// chargeByProfile shares out the CPU time between the last profile and p, and
// returns how much of it went to the tasks that were running.
func (b *busyPeriod) chargeByProfile(s *Sample, p *profile, suspects bool) (sum time.Duration) {
	// Each running goroutine has an equal share of a core, but no more than one time slice for each
	// pass of the scheduler's queue. The rest goes to short work that no profile sees.
	share := min(
		float64(b.used)/float64(b.span)/float64(max(p.total, 1)),
		float64(TimeSlice)/float64(max(s.Wait, TimeSlice)),
	)
	next := busyPeriod{profiled: true, seen: make(map[*task.Task]int), others: p.others, background: p.others}
	if b.profiled { // the first is believed, since refusals would begin before a second could confirm it
		next.background = min(p.others, b.others)
	}
	next.backgroundCores = float64(next.background) * share

	for t, goroutines := range p.byTask {
		for t != nil && t.Ended() && t.Cancellation() == nil {
			t = t.Parent // which pays for a task that has completed since
		}
		if t == nil || t.Ended() {
			continue
		}
		if t.Route == task.Indexing {
			next.indexing += goroutines
		}
		for outer := t; outer != nil; outer = outer.Parent {
			next.seen[outer] = b.seen[outer] + 1
		}
		if b.paid[t] {
			continue
		}
		cores, span := float64(goroutines)*share, min(b.span, s.At-t.Start)
		sum += Scale(span, cores)
		if t.CPU() == 0 {
			span = min(span, Interval) // it may have waited until just then
		}
		t.Charge(Scale(span, cores))
	}
	next.waiters = suspects && len(next.seen) == 0
	*b = next
	return sum
}

// YieldAfter returns the value for [task.Tracker.YieldAfter] until the next sample.
// mayYield says whether a CPU-bound task may be made to yield to others.
func (a *Accountant) YieldAfter(s *Sample, mayYield bool) time.Duration {
	search := time.Duration(a.perAdmission.Value)
	switch {
	case s.At >= a.checksUntil || s.Goroutines < manyGoroutines:
		return 0
	case mayYield && search > 0 && outlierFactor*search < TimeSlice:
		// Until a heavy task has used enough to be cancelled, each of its time slices
		// would hold up many searches.
		return TimeSlice / 2
	default:
		// Where searches are long, short slices would only make them all finish late.
		return math.MaxInt64
	}
}

// CPUBound reports whether t keeps running now, so that cancelling it would
// free CPU. One profile is not enough: it may catch a blocked task as it wakes.
func (a *Accountant) CPUBound(t *task.Task) bool { return a.period.seen[t] >= 2 || a.checked[t] > 0 }

// Active returns how many admitted tasks were last found using the CPU.
func (a *Accountant) Active() int {
	profiled := 0
	for t := range a.period.seen {
		if t.Parent == nil {
			profiled++
		}
	}
	return max(profiled, len(a.checked))
}

// Background returns how long each pass of the scheduler's queue is held up by
// work that no refusal on the route would remove.
func (a *Accountant) Background(s *Sample, route task.Route) time.Duration {
	goroutines := a.period.background
	if route == task.Search {
		goroutines += a.period.indexing
	}
	return Scale(TimeSlice, float64(goroutines)/s.Cores)
}
