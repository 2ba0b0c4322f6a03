// Package task follows the requests and engine calls that are running: their
// contexts, the labels on their goroutines, and what they have used.
package task

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"
)

// A Kind is a class of task with its own thresholds for cancellation.
type Kind uint8

// The kinds.
const (
	Request Kind = iota
	Call
	NumKinds
)

// String returns the name that metrics use.
func (k Kind) String() string { return [NumKinds]string{"request", "call"}[k] }

// A Route is a class of work with its own limits for admission.
type Route uint8

// The routes.
const (
	Search Route = iota
	Indexing
	NumRoutes
)

// String returns the name that stats and metrics use.
func (r Route) String() string { return [NumRoutes]string{"search", "indexing"}[r] }

// A Task is one request or engine call.
type Task struct {
	Checks Checks
	Exempt atomic.Bool // never to be cancelled

	// The caller sets these before [Tracker.Begin].
	Kind    Kind
	Route   Route // a nested task gets its parent's
	Streams bool  // its result may go on using its context, which then outlives it
	Engine  string
	Parent  *Task // the task that it runs within, if any

	// Begin sets these.
	ID     string        // the value of [Label] on its goroutines
	Start  time.Duration // on the Tracker's clock
	Serial uint64        // its place among the tasks admitted on its route, or its parent's

	ctx     taskContext
	tracker *Tracker
	index   int // in tracker.running

	cpu          atomic.Int64 // nanoseconds
	bytes, peak  atomic.Int64
	cancellation atomic.Pointer[Cancellation]
}

// Label is the pprof label that ties goroutines to their task.
const Label = "otelsearch.task"

// lastID is never reused, since a goroutine may outlive its task.
var lastID atomic.Uint64

// newID returns a value for Label. It starts with the parent's and a slash, so that a
// call too short to be known is put down to its request.
func newID(parent *Task) string {
	id := make([]byte, 0, 32)
	if parent != nil {
		id = append(append(id, parent.ID...), '/')
	}
	return string(strconv.AppendUint(id, lastID.Add(1), 32))
}

// A Cancellation is the decision to cancel a task.
type Cancellation struct {
	Cause    error
	Enforced bool // false if it was only counted
}

// Context returns the context to run the task with.
func (t *Task) Context() context.Context { return &t.ctx }

// Cancel records c and, if it is enforced, ends the task's context.
func (t *Task) Cancel(c *Cancellation) {
	t.cancellation.Store(c)
	if c.Enforced {
		t.ctx.derive().cancel(c.Cause)
	}
}

// Cancellation returns what Cancel last recorded, or nil.
func (t *Task) Cancellation() *Cancellation { return t.cancellation.Load() }

// Ended reports whether the task has returned.
func (t *Task) Ended() bool { return t.ctx.ended.Load() }

// Stopping reports whether the task has returned, or anybody has told it to.
func (t *Task) Stopping() bool { return t.Ended() || t.ctx.current().Err() != nil }

// CPU returns the CPU time that has been charged to the task.
func (t *Task) CPU() time.Duration { return time.Duration(t.cpu.Load()) }

// Charge adds to the task's CPU time.
func (t *Task) Charge(d time.Duration) { t.cpu.Add(int64(d)) }

// Bytes returns the memory that the task says it holds.
func (t *Task) Bytes() int64 { return t.bytes.Load() }

// maxBytes caps what a task holds, so that a sum over tasks cannot overflow.
const maxBytes = 1 << 42

// AddBytes changes what the running task of ctx holds, if there is one.
func AddBytes(ctx context.Context, n int64) {
	t, ok := ctx.Value(taskKey{}).(*Task)
	if !ok || t.Ended() {
		return
	}
	before, held := update(&t.bytes, func(held int64) int64 { return held + min(max(n, -held), maxBytes-held) })
	update(&t.peak, func(peak int64) int64 { return max(peak, held) })
	t.tracker.Alarm.claim(held - before)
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
