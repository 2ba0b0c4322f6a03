package overload

import (
	"context"
	"reflect"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/shed"
)

// Wrap returns an engine whose calls g admits, tracks and may cancel. name
// identifies the engine in metrics. If g is nil, Wrap returns next.
//
// The error of a refused call wraps [engine.ErrRefused], and that of a cancelled
// one [engine.ErrShed]. Leave such an engine out to give partial results, or
// pass its error to [WriteError]. A call that succeeds although it was cancelled
// keeps its answer.
//
// A call within another of g's tasks is not admitted again.
//
// If R is plain data, the context that next receives ends when it returns. If R
// holds an interface, a func or a channel, as a response's body or an iterator
// does, the context lasts as long as the caller's, so the result can still be read.
func Wrap[Q, R any](g *Guard, name string, next engine.Engine[Q, R]) engine.Engine[Q, R] {
	if g == nil {
		return next
	}
	lasting := !isPlain(reflect.TypeFor[R](), make(map[reflect.Type]bool))
	return &guarded[Q, R]{guard: g, name: name, next: next, lasting: lasting}
}

type guarded[Q, R any] struct {
	guard   *Guard
	name    string
	next    engine.Engine[Q, R]
	lasting bool
}

func (e *guarded[Q, R]) Search(ctx context.Context, query Q) (result R, err error) {
	g := e.guard
	s := g.settings.Load()
	if s.Mode == Disabled {
		return e.next.Search(ctx, query)
	}
	parent := g.enclosing(ctx)
	if parent == nil {
		if r := g.admit(s, searchRoute); g.refuses(s, searchRoute, r) {
			return result, r
		}
	}
	t := &task{kind: callKind, engine: e.name, parent: parent}
	t.ctx.lasting = e.lasting
	g.begin(ctx, t)
	defer g.end(ctx, t)

	result, err = e.next.Search(&t.ctx, query)
	if err != nil && shed.Ended(&t.ctx) {
		err = &shed.CallError{Cause: context.Cause(&t.ctx)}
	}
	return result, err
}
