// Package fanout asks several search engines at once, merges their answers by
// weighted reciprocal rank fusion, and counts what it takes to learn which engines
// to trust.
//
// Wrap each engine with otelsearch.Wrap and pass them all to [New], or to [Of] for
// your own types. Report the hits that people open to [GroupOf.Chosen], and give
// the weights that quality.Calibrate makes of them back through [WithWeights].
package fanout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/flight"
)

// A GroupOf is a fixed set of engines that are asked together, with queries of type
// Q, for items of type T. It is safe for concurrent use. Keep it for the life of
// the process, since it remembers how long each engine takes.
type GroupOf[Q, T any] struct {
	*roster
	asked []*member // in order of name; fewer than the roster's after Only
	err   error     // what was wrong with the names given to Only

	limit func(Q) int
	view  func(T) engine.Result
	ask   func(context.Context, Q, []*member) ([]list[T], error) // hides the engines' answer type
}

// A Group is a group of engines with the ready-made types.
type Group = GroupOf[engine.Query, engine.Result]

// New returns a group of the given engines. Each key must be the name that its
// engine was given in otelsearch.Wrap.
//
// A chain of package fallback may have any key. Its votes are those of the engine
// that answered, which has the weight, is named in the hits, and gets the feedback.
func New(engines map[string]engine.Engine[engine.Query, engine.Response], opts ...Option) (*Group, error) {
	return Of(engines,
		func(r engine.Response) []engine.Result { return r.Results },
		func(r engine.Result) engine.Result { return r }, opts...)
}

// Of is [New] for your own types. items returns the items of an answer, best first,
// and view gives what the key and the merge need to know of an item. Both run on
// the goroutine that calls Search, so an answer is best decoded by its engine.
func Of[Q, R, T any](engines map[string]engine.Engine[Q, R], items func(R) []T, view func(T) engine.Result, opts ...Option) (_ *GroupOf[Q, T], err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("fanout: %w", err)
		}
	}()
	c, err := newConfig(opts)
	switch {
	case err != nil:
		return nil, err
	case len(engines) == 0:
		return nil, errors.New("there are no engines")
	case items == nil:
		return nil, errors.New("the items function is nil")
	case view == nil:
		return nil, errors.New("the view function is nil")
	}
	limit, err := limitOf[Q](c)
	if err != nil {
		return nil, err
	}
	r := &roster{config: c}
	var called []*flight.Engine[Q, R]
	for _, name := range slices.Sorted(maps.Keys(engines)) {
		if arg.IsNil(engines[name]) {
			return nil, fmt.Errorf("engine %q is nil", name)
		}
		e := flight.NewEngine(engines[name])
		if err := r.add(name, e.Record()); err != nil {
			return nil, err
		}
		called = append(called, e)
	}
	if err := r.findRecords(); err != nil {
		return nil, err
	}
	for _, e := range engines {
		for _, counted := range flight.RecordsOf(e) {
			r.inChain(counted)
		}
	}
	ask := func(ctx context.Context, q Q, asked []*member) ([]list[T], error) {
		return (&round[Q, R, T]{roster: r, engines: called, items: items, asked: asked}).run(ctx, q)
	}
	return &GroupOf[Q, T]{roster: r, asked: r.members, limit: limit, view: view, ask: ask}, nil
}

// Only returns a group that asks only the named engines, and shares all that g has
// learned. It is cheap enough for every search. If there are no names, or one is
// not in g, that group's Search returns an error.
func (g *GroupOf[Q, T]) Only(names ...string) *GroupOf[Q, T] {
	only := *g
	only.asked = make([]*member, len(names))
	if len(names) == 0 {
		only.err = errors.New("fanout: Only was given no engines")
	}
	for i, name := range names {
		at, found := slices.BinarySearchFunc(g.asked, name, func(m *member, name string) int { return cmp.Compare(m.name, name) })
		if !found {
			only.asked, only.err = nil, cmp.Or(g.err, fmt.Errorf("fanout: the group has no engine %.128q", name))
			return &only
		}
		only.asked[i] = g.asked[at]
	}
	slices.SortFunc(only.asked, func(a, b *member) int { return a.index - b.index })
	only.asked = slices.Compact(only.asked)
	return &only
}

// Search asks the engines and merges their answers. It waits for each engine as long
// as that engine's answers take, up to the timeout, and longer only while it has
// no hits. A call that it stops waiting for runs on, so the query must not change
// after Search has returned. If ctx is cancelled before then, every call ends.
//
// The error is that of [AnswerOf.Err]. It is nil as long as one engine answered,
// unless the group was made with [RequireAll]. The answer is valid either way.
func (g *GroupOf[Q, T]) Search(ctx context.Context, q Q) (answer AnswerOf[T], _ error) {
	if g.err != nil {
		return answer, g.err
	}
	limit := g.limit(q)
	if limit < 0 {
		return answer, fmt.Errorf("fanout: the limit is %d; it must not be negative", limit)
	}
	lists, err := g.ask(ctx, q, g.asked)
	if err != nil {
		return answer, err
	}
	for _, l := range lists {
		if l.missing != nil {
			answer.Missing = append(answer.Missing, *l.missing)
		} else if l.partial {
			answer.Partial = append(answer.Partial, l.voter.name)
		}
	}
	lists = slices.DeleteFunc(lists, func(l list[T]) bool { return l.missing != nil })
	answer.Hits = g.merge(lists, limit)
	if len(lists) == 0 || g.requireAll {
		return answer, answer.Err()
	}
	return answer, nil
}
