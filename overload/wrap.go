package overload

import (
	"context"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/shed"
)

// Wrap returns an engine whose calls g admits, tracks and may cancel. name
// identifies the engine in metrics.
//
// The error of a refused call wraps [engine.ErrRefused], and that of a cancelled
// one [engine.ErrShed]. Leave such an engine out to give partial results, or
// pass its error to [WriteError]. A call that succeeds although it was cancelled
// keeps its answer.
//
// A call within another of g's tasks is not admitted again. The context that
// next receives ends when it returns.
func Wrap[Q, R any](g *Guard, name string, next engine.Engine[Q, R]) engine.Engine[Q, R] {
	return &guarded[Q, R]{guard: g, name: name, next: next}
}

type guarded[Q, R any] struct {
	guard *Guard
	name  string
	next  engine.Engine[Q, R]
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
	g.begin(ctx, t)
	defer g.end(ctx, t)

	result, err = e.next.Search(&t.ctx, query)
	if err != nil && shed.Ended(&t.ctx) {
		err = &shed.CallError{Cause: context.Cause(&t.ctx)}
	}
	return result, err
}
