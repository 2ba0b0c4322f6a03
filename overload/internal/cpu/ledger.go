// Package cpu works out who uses the process's CPU: which running tasks, how much
// the usual search, and how much work that is no task at all.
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

	// Interval is the time between samples that a Ledger expects.
	Interval = 25 * time.Millisecond

	// profileCost is about what one goroutine adds to the cost of a profile.
	profileCost = 10 * time.Microsecond

	// The CPU must be busy for this many times a profile's cost before one is taken.
	// Each trades the CPU that profiles take against how soon they find something.
	eagerSpacing  = 3   // some task may be staying on the CPU
	lazySpacing   = 50  // tasks only seem to wait, or there may be background work
	seldomSpacing = 500 // a plain flood, which needs all of the CPU for searches

	// From manyGoroutines on, a profile takes a fifth of each Interval, and checks of
	// contexts are timed. That slows a tight loop, so it is not done where a
	// profile will do.
	manyGoroutines = 500

	// Checks are still timed for checksLinger after the CPU was last busy, so that the
	// next heavy task is timed, and gives way, from its start.
	checksLinger = 2 * time.Second

	// leastTimed in one sample shows that a task is staying on the CPU.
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

// isSuspect reports whether t has been there long enough to be either waiting or
// staying on the CPU. In a flood, a short task may also have sat out a pass of the
// scheduler's queue.
func (s *Sample) isSuspect(t *task.Task) bool {
	if s.Refused > 0 {
		return s.At-t.Start >= TimeSlice+s.Wait
	}
	return s.At-t.Start >= TimeSlice
}

// A Ledger charges tasks for the CPU, and learns what is usual. It is not safe
// for concurrent use.
type Ledger struct {
	profiler profiler
	spell    spell
	timed    map[*task.Task]time.Duration // by their checks, in the last sample
	usual    usual

	checksUntil time.Duration // on the tasks' clock
}

// A spell is the state of one unbroken stretch of busy samples.
type spell struct {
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

	// What the profile before saw too is background work.
	background int     // goroutines
	cores      float64 // what they use
}

// NewLedger returns a Ledger. Running must count the goroutines that are using a
// CPU by their value of [task.Label], with those that have none under "".
func NewLedger(running func() map[string]int) *Ledger {
	return &Ledger{profiler: profiler{running: running}, timed: make(map[*task.Task]time.Duration)}
}

// Checks returns what to tell [task.Tracker.TimeChecks] until the next sample. MayYield
// says whether a task that stays on the CPU may be made to give way to others.
func (l *Ledger) Checks(s *Sample, busy, mayYield bool) (giveWayAfter time.Duration) {
	if busy {
		l.checksUntil = s.At + checksLinger
	}
	usual := time.Duration(l.usual.perAdmission.Value())
	switch {
	case s.At >= l.checksUntil || s.Goroutines < manyGoroutines:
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
func (l *Ledger) Close() { l.profiler.wg.Wait() }

// Account charges tasks for a sample. Busy says that the CPU was full while there
// was traffic; otherwise nobody is charged, and no profile is taken.
func (l *Ledger) Account(s *Sample, busy bool) {
	p := l.profiler.poll()
	seen := l.chargeTimed(s)
	if !busy {
		l.spell = spell{}
		if len(s.Tasks) > 0 || s.Admitted > 0 || s.Searches > 0 {
			l.usual.learn(s, s.Used-seen, true)
		}
		return
	}

	sp := &l.spell
	sp.span += s.Span
	sp.used += s.Used
	if seen == 0 {
		sp.unexplained += s.Span
	}
	suspects := slices.ContainsFunc(s.Tasks, s.isSuspect)
	backgroundSpan := s.Span
	if p != nil {
		if !sp.profiled {
			backgroundSpan = sp.span // none has been taken off so far
		}
		seen += l.chargeProfiled(s, p, suspects)
	}
	if sp.wantsProfile(s, suspects) {
		l.profiler.start(s.Tasks)
	}
	// The means wait for a profile if it has yet to say whose CPU this was.
	pending := suspects || !sp.profiled && l.profiler.result != nil
	l.usual.learn(s, s.Used-seen-rolling.Scale(backgroundSpan, sp.last.cores), p != nil || !pending)
}

func (sp *spell) wantsProfile(s *Sample, suspects bool) bool {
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
func (l *Ledger) chargeTimed(s *Sample) (sum time.Duration) {
	clear(l.timed)
	for _, t := range s.Tasks {
		if d := t.TakeTimed(); d >= leastTimed {
			l.timed[t] = d
		}
	}
	// A check of a call's context may reach its request's too.
	for t := range l.timed {
		for outer := t.Parent; outer != nil; outer = outer.Parent {
			delete(l.timed, outer)
		}
	}
	for t, d := range l.timed {
		if l.spell.timed == nil {
			l.spell.timed = make(map[*task.Task]bool)
		}
		l.spell.timed[t] = true
		t.Charge(d)
		sum += d
	}
	return sum
}

// chargeProfiled shares out the CPU time between the last profile and p, and
// returns how much of it went to the tasks that were running.
func (l *Ledger) chargeProfiled(s *Sample, p *profile, suspects bool) (sum time.Duration) {
	sp := &l.spell
	// Each goroutine has an equal share, but no more than one time slice for each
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
	*sp = spell{profiled: true, last: found}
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

// Burning reports whether t is staying on the CPU now, so that cancelling it
// would free some. One profile is not enough: it may catch any task as it stirs.
func (l *Ledger) Burning(t *task.Task) bool { return l.spell.last.seen[t] >= 2 || l.timed[t] > 0 }

// Active returns how many admitted tasks were last found using the CPU.
func (l *Ledger) Active() int {
	profiled := 0
	for t := range l.spell.last.seen {
		if t.Parent == nil {
			profiled++
		}
	}
	return max(profiled, len(l.timed))
}

// Background returns how long each pass of the scheduler's queue is held up by
// work that no refusal on the route would remove.
func (l *Ledger) Background(route task.Route, cores float64) time.Duration {
	goroutines := l.spell.last.background
	if route == task.Search {
		goroutines += l.spell.last.indexing
	}
	return rolling.Scale(TimeSlice, float64(goroutines)/cores)
}
