// Package fanout asks several search engines at once, merges their answers by
// weighted reciprocal rank, and counts what it takes to learn which engines to
// trust.
//
// Wrap each engine with otelsearch.Wrap and pass them all to [New]. Report the
// hits that people open to [Group.Chosen], and give the weights that
// quality.Calibrate makes of them back through [WithWeights].
package fanout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/record"
)

// A Group is a fixed set of engines that are asked together. It is safe for
// concurrent use. Keep it for the life of the process, since it remembers how
// long each engine usually takes.
type Group struct {
	config
	members []*member // in order of name
	byID    map[uint32]*member
}

// A member is one engine of a group.
type member struct {
	name    string
	id      uint32 // stands for the name in tokens
	engine  engine.Engine[engine.Query, engine.Response]
	record  *record.Record
	latency latencyHistory

	laterToken string // for its hits after the first learnedHits
}

// New returns a group of the given engines. Each key must be the name that its
// engine was given in otelsearch.Wrap.
func New(engines map[string]engine.Engine[engine.Query, engine.Response], opts ...Option) (*Group, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, fmt.Errorf("fanout: %w", err)
	}
	if len(engines) == 0 {
		return nil, errors.New("fanout: there are no engines")
	}
	g := &Group{config: c, byID: map[uint32]*member{}}
	for _, name := range slices.Sorted(maps.Keys(engines)) {
		if err := g.add(name, engines[name]); err != nil {
			return nil, fmt.Errorf("fanout: %w", err)
		}
	}
	meters := g.provider()
	for _, m := range g.members {
		if m.record = callpath.RecordOf(m.engine); m.record != nil && !g.metersSet {
			continue
		}
		if m.record, err = record.For(meters, m.name); err != nil {
			return nil, fmt.Errorf("fanout: %w", err)
		}
	}
	return g, nil
}

func (g *Group) add(name string, e engine.Engine[engine.Query, engine.Response]) error {
	if isNil(e) {
		return fmt.Errorf("engine %q is nil", name)
	}
	if r := callpath.RecordOf(e); r != nil && r.Name() != name {
		return fmt.Errorf("engine %q was wrapped as %q; the names must match, or its stats and its weight would part", name, r.Name())
	}
	m := &member{name: name, id: engineID(name), engine: e}
	m.laterToken = laterToken(m.id)
	if other := g.byID[m.id]; other != nil {
		return fmt.Errorf("tokens cannot tell %q from %q; rename one", name, other.name)
	}
	g.members, g.byID[m.id] = append(g.members, m), m
	return nil
}

// provider returns where the group's counters go.
func (g *Group) provider() metric.MeterProvider {
	if g.metersSet {
		return g.meters
	}
	return otel.GetMeterProvider()
}

// Search asks every engine and merges the answers that arrive in time. It
// returns at most q.Limit hits, or all of them if that is zero. By the time it
// returns, the context of every call has ended.
//
// The error is that of [Answer.Err]. It is nil as long as one engine answered,
// unless the group was made with [RequireAll]. The answer is valid either way.
func (g *Group) Search(ctx context.Context, q engine.Query) (Answer, error) {
	if q.Limit < 0 {
		return Answer{}, fmt.Errorf("fanout: the limit is %d; it must not be negative", q.Limit)
	}
	var answer Answer
	lists := make([]list, len(g.members))
	for i, c := range g.ask(ctx, q) {
		m := g.members[i]
		if c.err != nil {
			answer.Missing = append(answer.Missing, missing(m.name, &c.reply))
			continue
		}
		lists[i] = list{c.response.Results, g.weightOf(m.name)}
		if c.response.Partial {
			answer.Partial = append(answer.Partial, m.name)
		}
	}
	answer.Hits = g.merge(lists, q.Limit, len(answer.Missing) == 0)
	if len(answer.Missing) == len(g.members) || g.requireAll {
		return answer, answer.Err()
	}
	return answer, nil
}

// weightOf keeps a weight that is no number from upsetting the order.
func (g *Group) weightOf(name string) float64 {
	w := g.weight(name)
	if math.IsNaN(w) || math.IsInf(w, 0) {
		return 1
	}
	return max(w, 0)
}
