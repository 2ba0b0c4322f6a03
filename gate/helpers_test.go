package gate_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/metric/noop"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
)

const (
	name = "brave"
	ms   = time.Millisecond
)

// newGate returns a silent gate that ends with the test. It has no Valkey unless
// opts give it one.
func newGate(t testing.TB, opts ...gate.Option) *gate.Gate {
	t.Helper()
	g, err := gate.New(append([]gate.Option{gate.WithURL(""), gate.WithLogger(slog.New(slog.DiscardHandler))}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := g.Close(); err != nil {
			t.Error(err)
		}
	})
	return g
}

type none struct{}

// wrap returns search behind otelsearch.Wrap and g, under a name.
func wrap(t testing.TB, name string, g *gate.Gate, search traffic.Search, opts ...otelsearch.Option) engine.Engine[none, none] {
	t.Helper()
	wrapped, err := otelsearch.Wrap(name, asEngine(search), func(none, none) engine.Outcome { return engine.Outcome{Results: 1} },
		append(opts, otelsearch.WithGate(g), otelsearch.WithMeterProvider(noop.NewMeterProvider()))...)
	if err != nil {
		t.Fatal(err)
	}
	return wrapped
}

func asEngine(search traffic.Search) engine.Engine[none, none] {
	return engine.Func(func(ctx context.Context, _ none) (none, error) { return none{}, search(ctx) })
}

func asSearch(e engine.Engine[none, none]) traffic.Search {
	return func(ctx context.Context) error {
		_, err := e.Search(ctx, none{})
		return err
	}
}

// through returns search behind otelsearch.Wrap and g.
func through(t testing.TB, g *gate.Gate, search traffic.Search) traffic.Search {
	t.Helper()
	return asSearch(wrap(t, name, g, search))
}

// sharing returns the option for replicas of one fleet, in a synctest bubble.
func sharing(t *testing.T) gate.Option {
	t.Helper()
	client, _ := traffic.VirtualValkey(t)
	return gate.WithClient(client)
}

func status(code int) error { return &engine.HTTPError{StatusCode: code} }

func retryAfter(d time.Duration) error { return &engine.HTTPError{StatusCode: 429, RetryAfter: d} }

var quick = traffic.Latency{Median: 50 * ms, Sigma: 0.5}

// virtualFleet returns search behind each of n gates, in a synctest bubble. More
// than one share a Valkey, and have heard of each other.
func virtualFleet(t *testing.T, n int, search traffic.Search) []traffic.Search {
	t.Helper()
	if n == 1 {
		return fleet(t, n, search)
	}
	return fleet(t, n, search, sharing(t))
}

func fleet(t *testing.T, n int, search traffic.Search, opts ...gate.Option) (replicas []traffic.Search) {
	t.Helper()
	for range n {
		replicas = append(replicas, through(t, newGate(t, opts...), search))
		time.Sleep(200 * ms / time.Duration(n)) // so that they do not poll in step
	}
	time.Sleep(250 * ms)
	return replicas
}

func refused(err error) bool { return errors.Is(err, engine.ErrRefused) }

// refusal returns err as a refusal for that cause, and fails the test if it is not one.
func refusal(t *testing.T, err error, cause engine.Cause) *engine.RefusedError {
	t.Helper()
	r, ok := errors.AsType[*engine.RefusedError](err)
	if !ok || r.Cause != cause || !refused(err) {
		t.Fatalf("got %v, want a refusal for the cause %q", err, cause)
	}
	return r
}

func within(d time.Duration, search traffic.Search) error {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	return search(ctx)
}

// untilRefused calls the replicas in turn, a hundred times a second, and returns the
// first refusal.
func untilRefused(t *testing.T, replicas ...traffic.Search) error {
	t.Helper()
	for i := range 10_000 {
		if err := within(time.Second, replicas[i%len(replicas)]); refused(err) {
			return err
		}
		time.Sleep(10 * ms)
	}
	t.Fatal("no call was refused")
	return nil
}

// A mock is an engine that answers at once, as it has been told to, and counts its calls.
type mock struct {
	mu    sync.Mutex
	err   error
	calls int
}

func (m *mock) search(context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls++
	return m.err
}

func (m *mock) set(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = err
}

func (m *mock) count() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.calls
}
