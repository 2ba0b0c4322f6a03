package overload

import (
	"context"
	"runtime/pprof"
	"sync/atomic"
	"time"
)

// A kind is a class of task with thresholds and a budget of its own.
type kind uint8

const (
	requestKind kind = iota
	callKind
	numKinds
)

var kindNames = [numKinds]string{"request", "call"}

// A task is one request or engine call.
type task struct {
	ctx taskContext

	guard  *Guard
	parent *task // the task that it runs within, if any
	kind   kind
	engine string
	id     string
	start  time.Duration
	index  int // in the registry

	cpu         atomic.Int64 // nanoseconds
	bytes, peak atomic.Int64
	exempt      atomic.Bool                  // never to be cancelled
	verdict     atomic.Pointer[cancellation] // set once, even in MonitorOnly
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
	t.guard.monitor.claim(n)
}

// payer returns the task that pays for what t was seen to use: t itself, or the
// one that it ran within if it has completed since. It may be nil.
func (t *task) payer() *task {
	for t != nil && t.ctx.ended.Load() {
		if t.verdict.Load() != nil {
			return nil
		}
		t = t.parent
	}
	return t
}

func (t *task) cpuTime() time.Duration { return time.Duration(t.cpu.Load()) }
func (t *task) heldBytes() int64       { return max(t.bytes.Load(), 0) }

// enclosing returns the running task of g that ctx belongs to, or nil.
func (g *Guard) enclosing(ctx context.Context) *task {
	if t, ok := ctx.Value(taskKey{}).(*task); ok && t.guard == g && !t.ctx.ended.Load() {
		return t
	}
	return nil
}

// begin starts t on this goroutine, which must then call end with the same ctx.
func (g *Guard) begin(ctx context.Context, t *task) {
	t.guard, t.start = g, g.now()
	t.id = newTaskID(t.parent)
	t.ctx.Context, t.ctx.task = pprof.WithLabels(ctx, pprof.Labels(taskLabel, t.id)), t
	pprof.SetGoroutineLabels(t.ctx.Context)
	g.tasks.add(t)
	g.monitor.wake()
}

func (g *Guard) end(ctx context.Context, t *task) {
	g.tasks.remove(t)
	t.ctx.end()
	if held := t.bytes.Load(); held > 0 {
		g.monitor.claim(-held)
	}
	pprof.SetGoroutineLabels(ctx)
}
