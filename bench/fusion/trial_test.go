package fusion

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fanout"
)

type textEngine = engine.Engine[engine.Query, engine.Response]

// A trial is a random group of three to six of a collection's systems. The same
// number gives the same group.
type trial struct {
	*collection
	rand    *rand.Rand
	systems []run // a nil one is down
	victim  int   // the system that a fault strikes
}

func newTrial(c *collection, number int) *trial {
	tr := &trial{collection: c}
	tr.reseed(uint64(number))
	for _, i := range tr.rand.Perm(len(c.runs))[:min(3+tr.rand.IntN(4), len(c.runs))] {
		tr.systems = append(tr.systems, c.runs[i])
	}
	tr.victim = tr.rand.IntN(len(tr.systems))
	return tr
}

func (tr *trial) reseed(n uint64) { tr.rand = rand.New(rand.NewPCG(*seed, n)) }

func name(system int) string { return fmt.Sprint("engine", system) }

func (tr *trial) pick(queries []string) string { return queries[tr.rand.IntN(len(queries))] }

// junk returns a run that answers each query with some system's results for another.
func (tr *trial) junk() run {
	r := run{}
	for _, query := range tr.queries {
		for len(r[query]) == 0 {
			if other := tr.pick(tr.queries); other != query {
				r[query] = tr.runs[tr.rand.IntN(len(tr.runs))][other]
			}
		}
	}
	return r
}

// frozen returns a run that gives one of the victim's answers to every query.
func (tr *trial) frozen() run {
	var answer []engine.Result
	for len(answer) == 0 {
		answer = tr.systems[tr.victim][tr.pick(tr.queries)]
	}
	r := run{}
	for _, query := range tr.queries {
		r[query] = answer
	}
	return r
}

// group returns a fan-out over whatever tr.systems holds at the time of a search.
// Its engines are described without the off-topic check, since runs have no text.
func (tr *trial) group(t *testing.T, meters metric.MeterProvider, opts ...fanout.Option) *fanout.Group {
	engines := map[string]textEngine{}
	for i := range tr.systems {
		search := func(_ context.Context, q engine.Query) (engine.Response, error) {
			if tr.systems[i] == nil {
				return engine.Response{}, &engine.HTTPError{StatusCode: 503}
			}
			return engine.Response{Results: tr.systems[i][q.Text]}, nil
		}
		describe := func(_ engine.Query, r engine.Response) engine.Outcome { return engine.Outcome{Results: len(r.Results)} }
		var err error
		engines[name(i)], err = otelsearch.Wrap(name(i), engine.Func(search), describe, otelsearch.WithMeterProvider(meters))
		check(t, err)
	}
	g, err := fanout.New(engines, append(opts, fanout.WithMinWait(time.Hour))...) // so that a busy machine changes no figure
	check(t, err)
	return g
}

func search(t testing.TB, g *fanout.Group, query string, limit int) []fanout.Hit {
	answer, err := g.Search(t.Context(), engine.Query{Text: query, Limit: limit})
	check(t, err)
	return answer.Hits
}
