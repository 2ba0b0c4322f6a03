package cpu

import (
	"math"
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/rolling"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

const (
	// A task is an outlier at outlierFactor times the mean search, and at no less
	// than minOutlier, below which sampling cannot tell. Until a search has
	// completed, it takes coldOutlier.
	outlierFactor = 5
	minOutlier    = 50 * time.Millisecond
	coldOutlier   = time.Second

	// An arrival is taken to cost at most elapsedFactor times as long as tasks last
	// from start to end, or else workAround. Both margins are for the work that a
	// request causes outside its task.
	elapsedFactor = 4
	workAround    = 2 * time.Millisecond

	// The last recentTasks of a route show what arrivals cost when they are too slow
	// to have completed. Each counts for at most recentMost, so that one long job
	// does not speak for all.
	recentTasks = 8
	recentMost  = 10 * TimeSlice
)

// usual holds moving averages of what tasks cost.
type usual struct {
	// CPU time for each completed search, and for each admitted one. The two differ
	// while blocked tasks pile up.
	perSearch, perAdmission rolling.Mean

	elapsed [task.NumRoutes]rolling.Mean
}

// learn takes a sample, and unseen: the CPU time that was attributed neither to running
// tasks nor to background work, and so went to searches too short for a profile to see.
// The CPU time that was attributed to a task counts when that task completes.
func (u *usual) learn(s *Sample, unseen time.Duration, settle bool) {
	used := float64(unseen + s.SearchCPU)
	u.perSearch.Add(used, s.Searches)
	u.perAdmission.Add(used, s.Admitted)
	if most := float64(u.outlier()); settle {
		u.perSearch.Settle(most)
		u.perAdmission.Settle(most)
	}
	for route := range u.elapsed {
		u.elapsed[route].Add(float64(s.Elapsed[route]), s.Timed[route])
		u.elapsed[route].Settle(math.Inf(1))
	}
}

func (u *usual) outlier() time.Duration {
	if !u.perSearch.Known() {
		return coldOutlier
	}
	return max(time.Duration(outlierFactor*u.perSearch.Value()), minOutlier)
}

// Outlier returns the CPU time from which a task costs far more than is usual.
func (a *Accountant) Outlier() time.Duration { return a.usual.outlier() }

// Costs returns, for each route, how much one more arrival is expected to lengthen
// the scheduler's queue.
func (a *Accountant) Costs(s *Sample) (costs [task.NumRoutes]time.Duration) {
	var recent [task.NumRoutes]time.Duration
	count := func(t *task.Task) {
		root := t
		for root.Parent != nil {
			root = root.Parent
		}
		if root.Serial+recentTasks > s.Serial[t.Route] && !t.Stopping() {
			recent[t.Route] += min(t.CPU(), recentMost)
		}
	}
	for t := range a.busyPeriod.last.seen {
		count(t)
	}
	for t := range a.timed {
		if a.busyPeriod.last.seen[t] == 0 {
			count(t)
		}
	}
	for route := range costs {
		mean := a.usual.perAdmission.Value() / s.Cores
		// CPU that no profile explained is in the mean, whoever used it. A task
		// cannot have used it after it returned.
		if elapsed := &a.usual.elapsed[route]; elapsed.Known() {
			mean = min(mean, max(elapsedFactor*elapsed.Value(), float64(workAround)/s.Cores))
		}
		costs[route] = max(time.Duration(mean), rolling.Scale(recent[route]/recentTasks, 1/s.Cores))
	}
	return costs
}
