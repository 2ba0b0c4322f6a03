package fallback_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fallback"
	"github.com/otelsearch/otelsearch/internal/testkit/mock"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
)

const (
	ms      = time.Millisecond
	forever = mock.Forever
)

var returning, failing, after = mock.Returning, mock.Failing, mock.After

type engines = []mock.Engine

func must[T any](value T, err error) T { return mock.Must(value, err) }

// A fixture is a chain of engines that are wrapped as "a", "b" and so on.
type fixture struct {
	*fallback.Chain[engine.Query, engine.Response]
	*mock.Rig
}

func newFixture(rig *mock.Rig, bare engines, opts ...fallback.Option) fixture {
	var wrapped engines
	for i, e := range bare {
		wrapped = append(wrapped, rig.Wrap(string(rune('a'+i)), e))
	}
	return fixture{must(fallback.New(wrapped, opts...)), rig}
}

// story tells how a search went, as in "a refused, b answered in 1s". It cancels the
// search's context once that has returned, as a server does.
func (f fixture) story() string {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	start := time.Now()
	answer, err := f.Ask(ctx, engine.Query{})
	var parts []string
	for _, p := range answer.Passed {
		parts = append(parts, p.Engine+" "+string(p.Why))
	}
	if err == nil {
		parts = append(parts, answer.Engine+" answered")
	}
	return fmt.Sprint(strings.Join(parts, ", "), " in ", time.Since(start).Round(ms))
}

func (f fixture) want(t *testing.T, story string) {
	t.Helper()
	if got := f.story(); got != story {
		t.Errorf("got %q, want %q", got, story)
	}
}

// load sends searches at random moments, and fails the test if any of them fails.
func (f fixture) load(t *testing.T, perSecond float64, d time.Duration) traffic.Calls {
	t.Helper()
	calls := traffic.Load{PerSecond: perSecond, For: d, Seed: 1}.Run([]traffic.Search{func(ctx context.Context) error {
		_, err := f.Search(ctx, engine.Query{})
		return err
	}})
	if failed := calls.Count(func(err error) bool { return err != nil }); failed > 0 {
		t.Errorf("%d of %d searches failed", failed, len(calls))
	}
	return calls
}
