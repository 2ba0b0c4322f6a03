package exporter_test

import (
	"context"
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"
	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/logtest"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/internal/testkit/vectors"
)

// noon is a zone in which no test can straddle midnight by chance.
var noon = time.FixedZone("noon", 12*3600-int(time.Now().Unix()%86400))

var layout = store.Layout{Prefix: "engine_stats", Location: noon}

// An app is one process: a provider, an exporter and its log.
type app struct {
	*sdkmetric.MeterProvider
	t   *testing.T
	log *logtest.Log
}

type appConfig struct {
	options  []exporter.Option
	provider []sdkmetric.Option
	interval time.Duration // the default leaves collecting to the test
	stock    bool
	reader   []exporter.ReaderOption
}

func startApp(t *testing.T, url string, options ...exporter.Option) *app {
	t.Helper()
	return appConfig{options: options}.start(t, url)
}

func (c appConfig) start(t *testing.T, url string) *app {
	t.Helper()
	a := &app{t: t, log: &logtest.Log{}}
	e, err := exporter.New(append([]exporter.Option{
		exporter.WithURL(url), exporter.WithLocation(noon), exporter.WithLogger(a.log.Logger()),
	}, c.options...)...)
	if err != nil {
		t.Fatal(err)
	}
	if c.interval == 0 {
		c.interval = time.Hour
	}
	var reader sdkmetric.Reader
	if c.stock {
		reader = sdkmetric.NewPeriodicReader(e, sdkmetric.WithInterval(c.interval))
	} else {
		reader = exporter.NewReader(e, append(c.reader, exporter.WithInterval(c.interval))...)
	}
	a.MeterProvider = sdkmetric.NewMeterProvider(append(c.provider, sdkmetric.WithReader(reader))...)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 50*time.Millisecond)
		defer cancel()
		_ = a.Shutdown(ctx)
	})
	return a
}

func (a *app) search(name string, n int) { vectors.Search(a.t, a.MeterProvider, name, n) }

var hashOf = vectors.HashOf

func (a *app) flush() {
	a.t.Helper()
	if err := a.ForceFlush(a.t.Context()); err != nil {
		a.t.Fatal(err)
	}
}

func (a *app) flushEventually() {
	a.t.Helper()
	valkeytest.Eventually(a.t, "a flush succeeds", func() bool { return a.ForceFlush(a.t.Context()) == nil })
}

func wantUnwritten(t *testing.T, err error, calls int64) {
	t.Helper()
	if unwritten, ok := errors.AsType[*exporter.UnwrittenError](err); !ok || unwritten.Calls != calls {
		t.Fatalf("got error %v, want %d unwritten calls", err, calls)
	}
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// A db looks at what Valkey holds.
type db struct {
	t *testing.T
	valkey.Client
}

func openDB(t *testing.T, url string) db { return db{t, valkeytest.Client(t, url)} }

func today(name string) store.Keys { return layout.Keys(name, time.Now()) }

func (d db) do(command, key string, args ...string) valkey.ValkeyResult {
	d.t.Helper()
	result := d.Do(context.Background(), d.B().Arbitrary(command).Keys(key).Args(args...).Build())
	if err := result.Error(); err != nil && !valkey.IsValkeyNil(err) {
		d.t.Fatalf("%s %s: %v", command, key, err)
	}
	return result
}

func (d db) hash(key string) map[string]int64 {
	d.t.Helper()
	hash, err := d.do("HGETALL", key).AsIntMap()
	if err != nil {
		d.t.Fatal(err)
	}
	return hash
}

func (d db) row(key, field string) (row schema.Row) {
	d.t.Helper()
	packed, _ := d.do("HGET", key, field).ToString()
	if err := schema.Unpack(row[:], packed); err != nil {
		d.t.Fatal(err)
	}
	return row
}

// minute returns the row of the n'th minute of the day, which is empty if another
// has taken its place.
func (d db) minute(keys store.Keys, n int) schema.Row {
	d.t.Helper()
	value, _ := d.do("HGET", keys.Minutes, store.MinuteField(n)).ToString()
	if held, packed, _ := store.ParseMinute(value); held == n {
		return schema.RowOf(packed)
	}
	return schema.Row{}
}

func (d db) wantHash(key string, want map[string]int64) {
	d.t.Helper()
	if got := d.hash(key); !maps.Equal(got, want) {
		d.t.Fatalf("%s is %v, want %v", key, got, want)
	}
}

// wantCalls checks the hash, the detail, and that every key will expire.
func (d db) wantCalls(keys store.Keys, calls int64) {
	d.t.Helper()
	d.wantHash(keys.Hash, hashOf(calls))
	if day := d.row(keys.Detail, store.DayField); day.Calls() != calls {
		d.t.Fatalf("%s has %d calls, want %d", keys.Detail, day.Calls(), calls)
	}
	for _, key := range []string{keys.Hash, keys.Detail, keys.Ledger} {
		if ttl, _ := d.do("TTL", key).AsInt64(); ttl <= 0 {
			d.t.Fatalf("%s has TTL %d", key, ttl)
		}
	}
}

// handled is for tests that do not run in parallel.
func handled() *logtest.Log {
	l := &logtest.Log{}
	otel.SetErrorHandler(l)
	return l
}
