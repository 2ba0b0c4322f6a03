package usage

import (
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/task"
)

const (
	// profileCost is about what one goroutine adds to the cost of a profile.
	profileCost = 10 * time.Microsecond

	// Between profiles, the CPU must be busy for this many times a profile's cost. Each
	// value trades the profiles' overhead against how soon they find a costly task.
	eagerSpacing  = 3   // some task may be CPU-bound
	lazySpacing   = 50  // tasks only seem to wait, or there may be background work
	seldomSpacing = 500 // a plain flood, which needs all of the CPU for searches
)

// A profile counts the goroutines that were using the CPU at one moment.
type profile struct {
	byTask        map[*task.Task]int
	others, total int // outside any task, and in all
}

// newProfile takes counts of goroutines by their label, and puts each down to the
// innermost of tasks that the label names.
func newProfile(byLabel map[string]int, tasks []*task.Task) *profile {
	byID := make(map[string]*task.Task, len(tasks))
	for _, t := range tasks {
		byID[t.ID] = t
	}
	p := &profile{byTask: make(map[*task.Task]int), others: byLabel[""]}
	for id, n := range byLabel {
		p.total += n
		for id != "" && byID[id] == nil {
			id = id[:max(strings.LastIndexByte(id, '/'), 0)]
		}
		if id != "" {
			p.byTask[byID[id]] += n
		}
	}
	return p
}

// hasSuspects reports whether a task has run for so long that it is either blocked or
// CPU-bound. In a flood, a short task may also have sat out a pass of the scheduler's queue.
func (s *Sample) hasSuspects() bool {
	age := TimeSlice
	if s.Refused > 0 {
		age += s.Wait
	}
	return slices.ContainsFunc(s.Tasks, func(t *task.Task) bool { return s.At-t.Start >= age })
}

func (b *busyPeriod) wantsProfile(s *Sample, suspects bool) bool {
	// A profile that is started now is read with the next sample.
	worth := func(span time.Duration, spacing int) bool {
		return Scale(span+Interval, s.Cores) >= time.Duration(spacing*s.Goroutines)*profileCost
	}
	switch {
	case suspects && !b.waiters && worth(b.unexplained, eagerSpacing):
		return true
	case suspects || b.others > 0 || s.Refused == 0 || !b.profiled && s.Wait >= 2*TimeSlice:
		return worth(b.span, lazySpacing)
	default:
		return worth(b.span, seldomSpacing)
	}
}
