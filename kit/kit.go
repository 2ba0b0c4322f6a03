// Package kit sets up all of otelsearch with one constructor: counting, the gate,
// incidents and weights, the webhook and the dashboard, on one connection to Valkey.
//
// It only wires the other packages together, and sets no global. A program that
// needs other wiring can use those packages directly.
package kit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/valkey-io/valkey-go"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/dashboard"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
	"github.com/otelsearch/otelsearch/overload"
	"github.com/otelsearch/otelsearch/retry"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

// A Kit holds the parts that all of a process's engines share. It is safe for
// concurrent use.
type Kit struct {
	provider  *sdkmetric.MeterProvider
	gate      *gate.Gate
	dashboard http.Handler
	retry     bool

	conn    *valkeyconn.Conn // nil without Valkey
	watcher *watch.Watcher   // nil without Valkey
	guard   *overload.Guard  // nil without Config.Guard

	closing  sync.Once
	closeErr error
}

// Open returns a Kit. It never waits for Valkey, and fails only on a bad setting.
func Open(c Config) (*Kit, error) {
	k := &Kit{retry: c.Retry}
	if err := k.open(c.withDefaults()); err != nil {
		ended, cancel := context.WithCancel(context.Background())
		cancel() // nothing has been counted, so there is nothing to wait for
		_ = k.stop(ended)
		return nil, fmt.Errorf("kit: %w", err)
	}
	return k, nil
}

func (k *Kit) open(c Config) (err error) {
	if err := c.check(); err != nil {
		return err
	}
	var client valkey.Client // nil without Valkey
	if c.URL != "" {
		if k.conn, err = valkeyconn.Open(c.URL); err != nil {
			return fmt.Errorf("Config.URL or VALKEY_URL: %w", err)
		}
		client = k.conn.Share()
	}
	if k.provider, err = newProvider(&c, client); err != nil {
		return err
	}
	if k.gate, err = newGate(&c, client, k.provider); err != nil {
		return fmt.Errorf("Config.Limits: %w", err)
	}
	if c.Guard {
		if k.guard, err = overload.New(overload.WithMeterProvider(k.provider)); err != nil {
			return fmt.Errorf("Config.Guard: %w", err)
		}
	}
	if client == nil {
		k.dashboard = dashboard.Placeholder(c.Dashboard...)
		return nil
	}
	reader, err := stats.NewReader(stats.WithClient(client), stats.WithPrefix(c.Prefix), stats.WithLocation(c.Location))
	if err != nil {
		return err
	}
	opts := []watch.Option{watch.InEveryReplica(), watch.WithWebhook(c.Webhook), watch.WithLogger(c.Logger)}
	if c.OnChange != nil {
		opts = append(opts, watch.OnChange(c.OnChange))
	}
	k.watcher = watch.New(reader, opts...)
	k.dashboard = dashboard.New(reader, append([]dashboard.Option{dashboard.WithWatcher(k.watcher)}, c.Dashboard...)...)
	return nil
}

// newProvider returns a meter provider that writes to Valkey, forwards, and feeds c.Readers.
func newProvider(c *Config, client valkey.Client) (_ *sdkmetric.MeterProvider, err error) {
	ctx, forward := context.Background(), c.Forward
	// WithService adds an instance id, without which replicas that push would share their series.
	res, err := resource.New(ctx, resource.WithService(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	if forward == nil {
		if forward, err = otlpFromEnv(ctx); err != nil {
			return nil, err
		}
	}
	daily, err := exporter.New(exporter.WithClient(client), exporter.WithPrefix(c.Prefix),
		exporter.WithLocation(c.Location), exporter.WithForward(forward), exporter.WithLogger(c.Logger))
	if err != nil {
		return nil, err
	}
	opts := []sdkmetric.Option{
		sdkmetric.WithResource(res),
		sdkmetric.WithCardinalityLimit(schema.SeriesLimit), // the default fits 285 engines
		sdkmetric.WithView(func(i sdkmetric.Instrument) (sdkmetric.Stream, bool) {
			record.Track(i.Scope.Attributes) // so that Close can wait for running calls
			return sdkmetric.Stream{}, false
		}),
		// Readers shut down in order, so no other can use up the time of the last write.
		sdkmetric.WithReader(exporter.NewReader(daily)),
	}
	for _, r := range c.Readers {
		opts = append(opts, sdkmetric.WithReader(r))
	}
	return sdkmetric.NewMeterProvider(opts...), nil
}

func newGate(c *Config, client valkey.Client, provider *sdkmetric.MeterProvider) (*gate.Gate, error) {
	opts := []gate.Option{
		gate.WithClient(client), gate.WithPrefix(c.Prefix), gate.WithLocation(c.Location),
		gate.WithMeterProvider(provider), gate.WithLogger(c.Logger),
	}
	for account, limits := range c.Limits {
		opts = append(opts, gate.WithLimits(account, limits))
	}
	return gate.New(opts...)
}

// Wrap is [otelsearch.Wrap] with k's meter provider and gate, which take the place
// of any in opts. It adds the guard and retry if the [Config] asks for them. A
// retry budget belongs to the engine that Wrap returns, so keep that engine.
func Wrap[Q, R any](k *Kit, name string, e engine.Engine[Q, R], describe func(Q, R) engine.Outcome,
	opts ...otelsearch.Option,
) (engine.Engine[Q, R], error) {
	switch {
	case k == nil:
		return nil, errors.New("kit: the kit is nil")
	case arg.IsNil(e):
		return nil, errors.New("kit: the engine is nil")
	case (k.retry || k.guard != nil) && k.counts(callpath.RecordOf(e), name):
		// otelsearch.Wrap merges two wrappings only if nothing stands between them.
		return nil, fmt.Errorf("kit: engine %q is already wrapped, and each call would count twice", name)
	}
	opts = append(slices.Clip(opts), otelsearch.WithMeterProvider(k.provider), otelsearch.WithGate(wakingGate{k}))
	counted, err := otelsearch.Wrap(name, overload.Wrap(k.guard, name, e), describe, opts...)
	if err != nil || !k.retry {
		return counted, err
	}
	return retry.Wrap(counted), nil
}

// counts reports whether r, which may be nil, is k's record for the name.
func (k *Kit) counts(r *record.Record, name string) bool {
	if r == nil || r.Name() != name {
		return false
	}
	own, _ := record.For(k.provider, name)
	return r == own
}

// A wakingGate is the kit's gate, which also tells the watcher of each call. An idle
// replica's watcher can then leave Valkey alone.
type wakingGate struct{ *Kit }

func (k wakingGate) Admit(ctx context.Context, name string) (engine.Permit, error) {
	if k.watcher != nil {
		k.watcher.Wake()
	}
	return k.gate.Admit(ctx, name)
}

// Dashboard returns the dashboard, which works at any path and has no login of its
// own. Without Valkey, its page says what to set.
func (k *Kit) Dashboard() http.Handler { return k.dashboard }

// Weight returns an engine's weight, for fanout.WithWeights. It never blocks, and
// is 1 for an engine of which nothing is known.
func (k *Kit) Weight(engine string) float64 {
	if k.watcher == nil {
		return 1
	}
	return k.watcher.Weight(engine)
}

// Watcher returns the watcher, whose snapshots have each engine's state and
// incidents. It is nil without Valkey.
func (k *Kit) Watcher() *watch.Watcher { return k.watcher }

// Gate returns the gate, for [gate.Gate.Resume].
func (k *Kit) Gate() *gate.Gate { return k.gate }

// Guard returns the guard, for [overload.Handler] and for changing its settings.
// It is nil without Config.Guard, and that handler then lets everything through.
func (k *Kit) Guard() *overload.Guard { return k.guard }

// MeterProvider returns the provider that counts k's engines. Use it for an
// [otelsearch.Recorder], or to have the server's own metrics forwarded too.
func (k *Kit) MeterProvider() *sdkmetric.MeterProvider { return k.provider }

// Close waits for the calls that are still running, those that a fan-out or a chain
// went on without included. It then writes the last stats and stops everything.
// If ctx ends first, Close still tries for up to two seconds to write what has been
// counted, and its error says what was left. Later calls to an engine work, but
// are not stored.
func (k *Kit) Close(ctx context.Context) error {
	k.closing.Do(func() {
		if err := errors.Join(record.Drain(ctx, k.provider), k.stop(ctx)); err != nil {
			k.closeErr = fmt.Errorf("kit: %w", err)
		}
	})
	return k.closeErr
}

// stop closes the parts that have been opened, and the connection last.
func (k *Kit) stop(ctx context.Context) (err error) {
	if k.watcher != nil {
		k.watcher.Close()
	}
	if k.guard != nil {
		err = k.guard.Close()
	}
	if k.gate != nil {
		err = errors.Join(err, k.gate.Close())
	}
	if k.provider != nil {
		err = errors.Join(err, k.provider.Shutdown(ctx))
	}
	if k.conn != nil {
		k.conn.Close()
	}
	return err
}
