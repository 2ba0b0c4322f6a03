package cpu

import (
	"slices"
	"sync"

	"github.com/otelsearch/otelsearch/overload/internal/task"
)

// A profile counts the goroutines that were using the CPU at one moment.
type profile struct {
	byTask        map[*task.Task]int
	others, total int // outside any task, and in all
}

// A profiler takes profiles in the background: with many goroutines, one takes
// longer than memory could go unwatched.
type profiler struct {
	running func() map[string]int // goroutines by task ID

	result chan *profile // nil unless one has been started
	wg     sync.WaitGroup
}

// start starts a profile, unless one is under way.
func (p *profiler) start(tasks []*task.Task) {
	if p.result != nil {
		return
	}
	result, tasks := make(chan *profile, 1), slices.Clone(tasks)
	p.result = result
	p.wg.Go(func() { result <- newProfile(p.running(), tasks) })
}

// poll returns the profile if it is ready, and otherwise nil.
func (p *profiler) poll() *profile {
	select {
	case ready := <-p.result:
		p.result = nil
		return ready
	default:
		return nil
	}
}

func newProfile(running map[string]int, tasks []*task.Task) *profile {
	byID := make(map[string]*task.Task, len(tasks))
	for _, t := range tasks {
		byID[t.ID] = t
	}
	p := &profile{byTask: make(map[*task.Task]int), others: running[""]}
	for label, n := range running {
		p.total += n
		for id := range task.Outward(label) {
			if t := byID[id]; t != nil {
				p.byTask[t] += n
				break
			}
		}
	}
	return p
}
