package task

import (
	"context"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"
)

// A Tracker holds the running tasks, and sums up those that come and go.
type Tracker struct {
	epoch      time.Time
	claimed    func(bytes int64)
	timing     atomic.Bool  // see TimeTasks
	yieldAfter atomic.Int64 // see TimeChecks
	streams    openStreams

	mu      sync.Mutex
	running []*Task
	traffic Traffic
}

// Traffic is what happened between two calls of [Tracker.Drain]. A task that was
// cancelled or exempt does not count as completed.
type Traffic struct {
	Ended int // tasks of any sort, however they ended

	Admitted, Refused int               // tasks that are not nested
	Serial            [NumRoutes]uint64 // of the last that was ever admitted
	Searches          int               // how many completed,
	SearchCPU         time.Duration     // and the CPU that had been charged to them

	Timed   [NumRoutes]int           // how many returned uncancelled; see Tracker.TimeTasks
	Elapsed [NumRoutes]time.Duration // summed over those

	Completed [NumKinds]int
	PeakBytes [NumKinds]int64 // summed over the completed
}

// Arrived returns how many tasks asked for admission.
func (t *Traffic) Arrived() int { return t.Admitted + t.Refused }

// NewTracker returns a Tracker that tells claimed of each change in the bytes that
// its tasks hold.
func NewTracker(claimed func(bytes int64)) *Tracker {
	return &Tracker{epoch: time.Now(), claimed: claimed, streams: openStreams{byCaller: make(map[<-chan struct{}]int)}}
}

// Now is the Tracker's clock. It costs half as much as time.Now.
func (r *Tracker) Now() time.Duration { return time.Since(r.epoch) }

// TimeTasks turns on or off the timing of tasks, which reads the clock once more for each.
func (r *Tracker) TimeTasks(on bool) { r.timing.Store(on) }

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
	defer r.mu.Unlock()
	t.index = len(r.running)
	r.running = append(r.running, t)
	if t.Parent != nil {
		t.Route = t.Parent.Route
		return
	}
	r.traffic.Admitted++
	r.traffic.Serial[t.Route]++
	t.Serial = r.traffic.Serial[t.Route]
}

// End ends t, and gives the goroutine back its labels.
func (r *Tracker) End(ctx context.Context, t *Task) {
	r.remove(t)
	t.ctx.ended.Store(true)
	if t.Streams {
		r.keepOpen(ctx, t)
	} else if d := t.ctx.derived.Load(); d != nil {
		d.cancel(nil)
	}
	if held := t.Bytes(); held > 0 {
		r.claimed(-held)
	}
	pprof.SetGoroutineLabels(ctx)
}

// keepOpen leaves t's context to end with its caller's, and counts it until then
// if that takes memory.
func (r *Tracker) keepOpen(caller context.Context, t *Task) {
	if t.ctx.followCaller() || t.Exempt.Load() {
		return // it has no context of its own
	}
	if t.Parent == nil || !t.Parent.Streams { // or else the parent is counted for both
		r.streams.add(caller)
	}
}

func (r *Tracker) remove(t *Task) {
	var elapsed time.Duration
	timed := t.Parent == nil && r.timing.Load()
	if timed {
		elapsed = r.Now() - t.Start
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	n := len(r.running) - 1
	last := r.running[n]
	last.index = t.index
	r.running[t.index] = last
	r.running[n] = nil
	r.running = r.running[:n]
	r.traffic.Ended++

	if t.Cancellation() != nil {
		return
	}
	if timed {
		r.traffic.Timed[t.Route]++
		r.traffic.Elapsed[t.Route] += elapsed
	}
	if t.Exempt.Load() {
		return
	}
	r.traffic.Completed[t.Kind]++
	r.traffic.PeakBytes[t.Kind] += t.peak.Load()
	if t.Parent != nil {
		// A request that makes many small calls is as costly as their sum.
		t.Parent.Charge(t.CPU())
		return
	}
	r.traffic.Searches++
	r.traffic.SearchCPU += t.CPU()
}

// Refuse counts refused work, which waited for a CPU like the rest.
func (r *Tracker) Refuse() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.traffic.Refused++
}

// Snapshot appends the running tasks to tasks.
func (r *Tracker) Snapshot(tasks []*Task) []*Task {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append(tasks, r.running...)
}

// Drain returns the traffic since it was last called.
func (r *Tracker) Drain() Traffic {
	r.mu.Lock()
	defer r.mu.Unlock()
	drained := r.traffic
	r.traffic = Traffic{Serial: drained.Serial}
	return drained
}
