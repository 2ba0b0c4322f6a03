package fanout_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/internal/testkit/mock"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
)

type (
	textEngine = mock.Engine
	engines    = map[string]textEngine
)

const (
	ms      = time.Millisecond
	forever = mock.Forever
)

var answering, returning, failing, after = mock.Answering, mock.Returning, mock.Failing, mock.After

func must[T any](value T, err error) T { return mock.Must(value, err) }

// A fixture is a group of wrapped engines.
type fixture struct {
	*fanout.Group
	t   testing.TB
	rig *mock.Rig
}

func newFixture(t testing.TB, bare engines, opts ...fanout.Option) fixture {
	return newFixtureOn(t, mock.NewRig(), bare, opts...)
}

func newFixtureOn(t testing.TB, rig *mock.Rig, bare engines, opts ...fanout.Option) fixture {
	wrapped := engines{}
	for name, e := range bare {
		wrapped[name] = rig.Wrap(name, e)
	}
	return fixture{must(fanout.New(wrapped, opts...)), t, rig}
}

func (f fixture) counters() map[string]int64 { return f.rig.Counters() }

// search cancels its context once it has returned, as a server does.
func (f fixture) search() fanout.Answer {
	f.t.Helper()
	ctx, cancel := context.WithCancel(f.t.Context())
	defer cancel()
	answer, err := f.Search(ctx, engine.Query{})
	if err != nil {
		f.t.Error(err)
	}
	return answer
}

func (f fixture) timedSearch() (fanout.Answer, time.Duration) {
	start := time.Now()
	return f.search(), time.Since(start)
}

// load sends searches at random moments. It returns them, and for each engine the
// share of them that it was missing from.
func (f fixture) load(perSecond float64, searches int) (traffic.Calls, map[string]float64) {
	var mu sync.Mutex
	missing := map[string]float64{}
	load := traffic.Load{PerSecond: perSecond, For: time.Duration(float64(searches) / perSecond * float64(time.Second)), Seed: 1}
	calls := load.Run([]traffic.Search{func(context.Context) error {
		answer := f.search()
		mu.Lock()
		defer mu.Unlock()
		for _, m := range answer.Missing {
			missing[m.Engine]++
		}
		return nil
	}})
	for name := range missing {
		missing[name] /= float64(len(calls))
	}
	return calls, missing
}

func urls(a fanout.Answer) (all []string) {
	for _, hit := range a.Hits {
		all = append(all, hit.URL)
	}
	return all
}

func found(a fanout.Answer, url string) bool { return slices.Contains(urls(a), url) }
