package overload

import (
	"context"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

// Wrap returns an engine whose calls g admits, tracks and may cancel. name
// identifies the engine in metrics. If g is nil, Wrap returns next. It panics if
// next is nil.
//
// The error of a refused call wraps an [*engine.RefusedError], and that of a
// cancelled one [engine.ErrShed]. Leave such an engine out to give partial results,
// or pass its error to [WriteError]. A call that succeeds although it was cancelled
// keeps its answer.
//
// A call within another of g's tasks is not admitted again.
//
// The context that next receives ends when Search returns, unless the result is a
// stream. Then it lasts as long as the caller's, so that the result can be read. A
// stream is a channel, a func such as an iterator, or anything with a Read, Next,
// Recv, RecvMsg, Done or Close method. R counts as one if it is an interface type, or
// if its declaration holds one at any depth, as an *http.Response holds its Body. A
// field of type error or any, or a protobuf message, changes nothing. To keep the
// context for any other result, give it a Close method.
func Wrap[Q, R any](g *Guard, name string, next engine.Engine[Q, R]) engine.Engine[Q, R] {
	if arg.IsNil(next) {
		panic("overload: the engine is nil")
	}
	if g == nil {
		return next
	}
	return &guarded[Q, R]{guard: g, name: name, next: next, streams: callpath.ShapeOf[R]() == callpath.Stream}
}

type guarded[Q, R any] struct {
	guard   *Guard
	name    string
	next    engine.Engine[Q, R]
	streams bool
}

func (e *guarded[Q, R]) Search(ctx context.Context, query Q) (result R, err error) {
	g := e.guard
	s := g.settings.Load()
	if s.Mode == Disabled {
		return e.next.Search(ctx, query)
	}
	parent := g.tasks.Enclosing(ctx)
	if parent == nil {
		if r := g.admit(ctx, s, task.Search); g.refuses(s, task.Search, r) {
			return result, r
		}
	}
	t := &task.Task{Kind: task.Call, Engine: e.name, Parent: parent, Streams: e.streams}
	g.tasks.Begin(ctx, t)
	defer g.tasks.End(ctx, t)

	result, err = e.next.Search(t.Context(), query)
	if err != nil && callpath.WasShed(t.Context()) {
		err = &callpath.ShedError{Cause: context.Cause(t.Context())}
	}
	return result, err
}

// AddBytes reports that the request or engine call that ctx belongs to holds n
// more bytes, or fewer if n is negative. Go cannot attribute allocations, so
// this is how a Guard knows whom to cancel when memory is short. What a task
// still holds is released when it ends, and it cannot release more than it holds.
// Outside a running task, AddBytes does nothing.
func AddBytes(ctx context.Context, n int64) { task.AddBytes(ctx, n) }
