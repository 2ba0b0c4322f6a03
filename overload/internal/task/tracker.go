package task

import (
	"context"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Tracker holds the running tasks, and sums up those that come and go.
type Tracker struct {
	Alarm Alarm

	// TimeTasks turns on Traffic.Elapsed, which reads the clock once more for each task.
	TimeTasks atomic.Bool

	// YieldAfter turns on the timing of [Checks], unless it is zero. A task that has worked
	// for this many nanoseconds then lets other goroutines run after each shortSlice.
	YieldAfter atomic.Int64

	epoch   time.Time
	streams openStreams

	mu      sync.Mutex
	running []*Task
	traffic Traffic
}

// Traffic is what happened between two calls of [Tracker.Drain].
type Traffic struct {
	Admitted, Refused int               // tasks that are not nested
	Ended             int               // tasks of any sort, however they ended
	Serial            [NumRoutes]uint64 // of the last task that was ever admitted

	// These leave out cancelled tasks, and the first two also exempt ones.
	PeakBytes [NumKinds]Sum
	CPU       Sum            // charged to tasks that are not nested
	Elapsed   [NumRoutes]Sum // by tasks that are not nested
}

// A Sum is an amount, in bytes or nanoseconds, and the number of ended tasks that it covers.
type Sum struct {
	Amount int64
	Tasks  int
}

func (s *Sum) add(amount int64) {
	s.Amount += amount
	s.Tasks++
}

// NewTracker returns a Tracker without tasks.
func NewTracker() *Tracker {
	return &Tracker{
		Alarm:   Alarm{C: make(chan struct{}, 1)},
		epoch:   time.Now(),
		streams: openStreams{byCaller: make(map[<-chan struct{}]int)},
	}
}

// Now is the Tracker's clock. It costs half as much as time.Now.
func (r *Tracker) Now() time.Duration { return time.Since(r.epoch) }

// Enclosing returns the running task of r that ctx belongs to, or nil.
func (r *Tracker) Enclosing(ctx context.Context) *Task {
	for {
		t, ok := ctx.Value(taskKey{}).(*Task)
		if !ok || t.tracker == r && !t.Ended() {
			return t
		}
		ctx = t.ctx.Context
	}
}

// Begin starts t on this goroutine, which must then call End with the same ctx.
func (r *Tracker) Begin(ctx context.Context, t *Task) {
	t.tracker, t.Start, t.ID = r, r.Now(), newID(t.Parent)
	t.ctx.Context, t.ctx.task = pprof.WithLabels(ctx, pprof.Labels(Label, t.ID)), t
	pprof.SetGoroutineLabels(t.ctx.Context)
	if t.Streams && r.streams.full(ctx) {
		t.Exempt.Store(t.ctx.followCaller())
	}

	r.mu.Lock()
	t.index = len(r.running)
	r.running = append(r.running, t)
	if t.Parent != nil {
		t.Route, t.Serial = t.Parent.Route, t.Parent.Serial
	} else {
		r.traffic.Admitted++
		r.traffic.Serial[t.Route]++
		t.Serial = r.traffic.Serial[t.Route]
	}
	r.mu.Unlock()
	r.Alarm.wake()
}

// End ends t, and gives the goroutine back its labels.
func (r *Tracker) End(ctx context.Context, t *Task) {
	r.remove(t)
	t.ctx.ended.Store(true)
	if t.Streams {
		r.streams.keep(ctx, t)
	} else if d := t.ctx.derived.Load(); d != nil {
		d.cancel(nil)
	}
	if held := t.Bytes(); held > 0 {
		r.Alarm.claim(-held)
	}
	pprof.SetGoroutineLabels(ctx)
}

// remove moves t from the running tasks to the traffic.
func (r *Tracker) remove(t *Task) {
	var elapsed time.Duration
	timed := t.Parent == nil && r.TimeTasks.Load()
	if timed {
		elapsed = r.Now() - t.Start
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	n := len(r.running) - 1
	last := r.running[n]
	r.running[t.index], last.index = last, t.index
	r.running[n] = nil
	r.running = r.running[:n]
	r.traffic.Ended++

	if t.Cancellation() != nil {
		return
	}
	if timed {
		r.traffic.Elapsed[t.Route].add(int64(elapsed))
	}
	if t.Exempt.Load() {
		return
	}
	r.traffic.PeakBytes[t.Kind].add(t.peak.Load())
	if t.Parent != nil {
		t.Parent.Charge(t.CPU()) // a request that makes many small calls is as costly as their sum
	} else {
		r.traffic.CPU.add(int64(t.CPU()))
	}
}

// Refuse counts refused work, which waited for a CPU like the rest.
func (r *Tracker) Refuse() {
	r.mu.Lock()
	r.traffic.Refused++
	r.mu.Unlock()
	r.Alarm.wake()
}

// Running returns the running tasks.
func (r *Tracker) Running() []*Task {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.running)
}

// Drain returns the traffic since it was last called.
func (r *Tracker) Drain() Traffic {
	r.mu.Lock()
	defer r.mu.Unlock()
	drained := r.traffic
	r.traffic = Traffic{Serial: drained.Serial}
	return drained
}
