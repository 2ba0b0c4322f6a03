package overload

import (
	"context"
	"runtime/pprof"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// A kind is a class of task with thresholds and a budget of its own.
type kind uint8

const (
	requestKind kind = iota
	callKind
	kinds
)

var kindNames = [kinds]string{"request", "call"}

// taskLabel is the pprof label that ties goroutines to their task.
const taskLabel = "otelsearch.task"

// lastTaskID is never reused, since a goroutine may outlive its task.
var lastTaskID atomic.Uint64

// A task is one request or engine call, and the context that it runs in.
type task struct {
	context.Context
	cancel context.CancelCauseFunc

	guard  *Guard
	parent *task // the task that was admitted for both, if any
	kind   kind
	engine string
	id     string
	start  time.Duration
	index  int // in the registry

	cpu         atomic.Int64 // nanoseconds
	bytes, peak atomic.Int64
	exempt      atomic.Bool                  // never to be cancelled
	verdict     atomic.Pointer[cancellation] // set once, even in MonitorOnly
	ended       atomic.Bool
}

type taskKey struct{}

func (t *task) Value(key any) any {
	if key == (taskKey{}) {
		return t
	}
	return t.Context.Value(key)
}

// AddBytes reports that the request or engine call that ctx belongs to holds n
// more bytes, or fewer if n is negative. Go cannot attribute allocations, so
// this is how a Guard knows whom to cancel when memory is short. What a task
// still holds is released when it ends. Outside a task, AddBytes does nothing.
func AddBytes(ctx context.Context, n int64) {
	t, ok := ctx.Value(taskKey{}).(*task)
	if !ok {
		return
	}
	held := t.bytes.Add(n)
	for peak := t.peak.Load(); held > peak && !t.peak.CompareAndSwap(peak, held); {
		peak = t.peak.Load()
	}
}

func (t *task) cpuTime() time.Duration { return time.Duration(t.cpu.Load()) }
func (t *task) heldBytes() int64       { return max(t.bytes.Load(), 0) }

// enclosing returns the running task of g that ctx belongs to, or nil.
func (g *Guard) enclosing(ctx context.Context) *task {
	if t, ok := ctx.Value(taskKey{}).(*task); ok && t.guard == g && !t.ended.Load() {
		return t
	}
	return nil
}

// begin starts t on this goroutine, which must then call end with the same ctx.
func (g *Guard) begin(ctx context.Context, t *task) {
	t.guard, t.start = g, g.now()
	t.id = strconv.FormatUint(lastTaskID.Add(1), 36)
	ctx, t.cancel = context.WithCancelCause(ctx)
	t.Context = pprof.WithLabels(ctx, pprof.Labels(taskLabel, t.id))
	pprof.SetGoroutineLabels(t.Context)
	g.tasks.add(t)
}

func (g *Guard) end(ctx context.Context, t *task) {
	t.ended.Store(true)
	g.tasks.remove(t)
	t.cancel(nil)
	pprof.SetGoroutineLabels(ctx)
}

// A registry holds the running tasks, and sums up those that come and go.
type registry struct {
	mu      sync.Mutex
	running []*task
	traffic traffic

	// What one task may add to the means, so that outliers cannot drag them.
	cpuCap   time.Duration
	bytesCap [kinds]int64
}

// traffic is what happened between two samples. A cancelled task does not complete.
type traffic struct {
	arrived   int           // tasks that were admitted, not nested in another
	searches  int           // how many of those completed,
	searchCPU time.Duration // and the CPU that had been charged to them

	completed [kinds]int
	peakBytes [kinds]int64 // summed over the completed
}

func (r *registry) add(t *task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t.index = len(r.running)
	r.running = append(r.running, t)
	if t.parent == nil {
		r.traffic.arrived++
	}
}

func (r *registry) remove(t *task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := len(r.running) - 1
	last := r.running[n]
	last.index = t.index
	r.running[t.index] = last
	r.running[n] = nil
	r.running = r.running[:n]

	if t.verdict.Load() != nil || t.exempt.Load() {
		return
	}
	r.traffic.completed[t.kind]++
	r.traffic.peakBytes[t.kind] += min(t.peak.Load(), r.bytesCap[t.kind])
	if t.parent != nil {
		// A request that makes many small calls is as costly as their sum.
		t.parent.cpu.Add(t.cpu.Load())
		return
	}
	r.traffic.searches++
	r.traffic.searchCPU += min(t.cpuTime(), r.cpuCap)
}

// snapshot appends the running tasks to tasks.
func (r *registry) snapshot(tasks []*task) []*task {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append(tasks, r.running...)
}

// drain returns the traffic since it was last called, and sets new caps.
func (r *registry) drain(cpuCap time.Duration, bytesCap [kinds]int64) traffic {
	r.mu.Lock()
	defer r.mu.Unlock()
	drained := r.traffic
	r.traffic, r.cpuCap, r.bytesCap = traffic{}, cpuCap, bytesCap
	return drained
}
