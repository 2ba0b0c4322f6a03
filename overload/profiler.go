package overload

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// taskLabel is the pprof label that ties goroutines to their task.
const taskLabel = "otelsearch.task"

// lastTaskID is never reused, since a goroutine may outlive its task.
var lastTaskID atomic.Uint64

// newTaskID returns a value for taskLabel. It starts with the parent's, so that a
// call too short to be known is put down to its request.
func newTaskID(parent *task) string {
	id := make([]byte, 0, 32)
	if parent != nil {
		id = append(append(id, parent.id...), '/')
	}
	return string(strconv.AppendUint(id, lastTaskID.Add(1), 32))
}

// A profile counts the goroutines that were using the CPU at one moment.
type profile struct {
	byTask        map[*task]int
	others, total int // outside any task, and in all
}

// A profiler takes profiles in the background: with many goroutines, one takes
// longer than memory could go unwatched.
type profiler struct {
	count func() map[string]int // running goroutines by task id

	result chan *profile // nil unless one has been started
	wg     sync.WaitGroup
}

// start starts a profile, unless one is under way.
func (p *profiler) start(tasks []*task) {
	if p.result != nil {
		return
	}
	result, tasks := make(chan *profile, 1), slices.Clone(tasks)
	p.result = result
	p.wg.Go(func() { result <- newProfile(p.count(), tasks) })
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

func newProfile(running map[string]int, tasks []*task) *profile {
	byID := make(map[string]*task, len(tasks))
	for _, t := range tasks {
		byID[t.id] = t
	}
	p := &profile{byTask: make(map[*task]int), others: running[""]}
	for id, n := range running {
		p.total += n
		for ; id != ""; id = id[:max(strings.LastIndexByte(id, '/'), 0)] {
			if t := byID[id]; t != nil {
				p.byTask[t] += n
				break
			}
		}
	}
	return p
}
