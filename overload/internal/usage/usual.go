package usage

import (
	"math"
	"time"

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
	// from start to end, or else requestOverhead. Both margins are for the work that a
	// request causes outside its task.
	elapsedFactor   = 4
	requestOverhead = 2 * time.Millisecond

	// The last recentTasks of a route show what arrivals cost when they are too slow
	// to have completed. Each counts for at most recentMost, so that one long job
	// does not speak for all.
	recentTasks = 8
	recentMost  = 10 * TimeSlice
)

// learn takes a sample, and unseen: the CPU time that was attributed neither to running
// tasks nor to background work, and so went to searches too short for a profile to see.
// The CPU time that was attributed to a task counts when that task completes.
func (a *Accountant) learn(s *Sample, unseen time.Duration, settle bool) {
	used := int64(unseen) + s.CPU.Amount
	a.perSearch.Add(task.Sum{Amount: used, Tasks: s.CPU.Tasks})
	a.perAdmission.Add(task.Sum{Amount: used, Tasks: s.Admitted})
	if most := int64(a.Outlier()); settle {
		a.perSearch.Settle(most)
		a.perAdmission.Settle(most)
	}
	for route := range a.elapsed {
		a.elapsed[route].Add(s.Elapsed[route])
		a.elapsed[route].Settle(math.MaxInt64)
	}
}

// Outlier returns the CPU time from which a task costs far more than is usual.
func (a *Accountant) Outlier() time.Duration {
	if a.perSearch.weight == 0 {
		return coldOutlier
	}
	return max(time.Duration(outlierFactor*a.perSearch.Value), minOutlier)
}

// Cost returns how much one more arrival on a route is expected to lengthen the scheduler's queue.
func (a *Accountant) Cost(s *Sample, route task.Route) time.Duration {
	var recent time.Duration
	for _, t := range s.Tasks {
		isRecent := t.Route == route && t.Serial+recentTasks > s.Serial[route]
		if isRecent && (a.period.seen[t] > 0 || a.checked[t] > 0) && !t.Stopping() {
			recent += min(t.CPU(), recentMost)
		}
	}
	mean := a.perAdmission.Value / s.Cores
	// CPU that no profile explained is in the mean, whoever used it. A task
	// cannot have used it after it returned.
	if elapsed := a.elapsed[route]; elapsed.weight > 0 {
		mean = min(mean, max(elapsedFactor*elapsed.Value, float64(requestOverhead)/s.Cores))
	}
	return max(time.Duration(mean), Scale(recent/recentTasks, 1/s.Cores))
}
