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

// maxBytes caps what a task holds, so that a sum over tasks cannot overflow.
const maxBytes = 1 << 42

// AddBytes reports that the request or engine call that ctx belongs to holds n
// more bytes, or fewer if n is negative. Go cannot attribute allocations, so
// this is how a Guard knows whom to cancel when memory is short. What a task
// still holds is released when it ends, and it cannot release more than it holds.
// Outside a running task, AddBytes does nothing.
func AddBytes(ctx context.Context, n int64) {
	t, ok := ctx.Value(taskKey{}).(*task)
	if !ok || t.ctx.ended.Load() {
		return
	}
	before, held := update(&t.bytes, func(held int64) int64 { return held + min(max(n, -held), maxBytes-held) })
	update(&t.peak, func(peak int64) int64 { return max(peak, held) })
	t.guard.monitor.claim(held - before)
}

// update applies change to v atomically.
func update(v *atomic.Int64, change func(int64) int64) (before, after int64) {
	for {
		before = v.Load()
		if after = change(before); after == before || v.CompareAndSwap(before, after) {
			return before, after
		}
	}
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
func (t *task) heldBytes() int64       { return t.bytes.Load() }

// enclosing returns the running task of g that ctx belongs to, or nil.
func (g *Guard) enclosing(ctx context.Context) *task {
	for {
		t, ok := ctx.Value(taskKey{}).(*task)
		if !ok || t.guard == g && !t.ctx.ended.Load() {
			return t
		}
		ctx = t.ctx.Context
	}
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
	if held := t.heldBytes(); held > 0 {
		g.monitor.claim(-held)
	}
	pprof.SetGoroutineLabels(ctx)
}
