package kit_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"

	"github.com/otelsearch/otelsearch/dashboard"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/kit"
	"github.com/otelsearch/otelsearch/stats"
)

func TestMain(m *testing.M) {
	for _, setting := range os.Environ() { // a developer's own must not get the tests' calls
		if name, _, _ := strings.Cut(setting, "="); name == "VALKEY_URL" || name == "WEBHOOK_URL" || strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

func open(t *testing.T, c kit.Config) *kit.Kit {
	t.Helper()
	k, err := kit.Open(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = k.Close(context.Background()) })
	return k
}

// wrap returns a search of an engine that gives one result, unless f fails.
func wrap(t *testing.T, k *kit.Kit, name string, f func(context.Context) error) func() error {
	t.Helper()
	e, err := kit.Wrap(k, name, engine.Func(func(ctx context.Context, _ string) (int, error) { return 1, f(ctx) }),
		func(_ string, n int) engine.Outcome { return engine.Outcome{Results: n} })
	if err != nil {
		t.Fatal(err)
	}
	return func() error {
		_, err := e.Search(context.Background(), "q")
		return err
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func answering(context.Context) error { return nil }

func mustClose(t *testing.T, k *kit.Kit) {
	t.Helper()
	if err := k.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func storedQueries(t *testing.T, opts ...stats.Option) int64 {
	t.Helper()
	reader, err := stats.NewReader(opts...)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	read, err := reader.Read(t.Context(), stats.Query{Days: 2})
	if err != nil || len(read.Problems) > 0 {
		t.Fatal(err, read.Problems)
	}
	totals, _ := stats.Sum(read.Days)
	return totals.Queries
}

func page(k *kit.Kit) string {
	w := httptest.NewRecorder()
	k.Dashboard().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w.Body.String()
}

// An inbox is a server that keeps what is posted to it.
type inbox struct {
	url   string
	mu    sync.Mutex
	posts []string
}

func newInbox(t *testing.T) *inbox {
	in := new(inbox)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		in.mu.Lock()
		defer in.mu.Unlock()
		in.posts = append(in.posts, string(body))
	}))
	t.Cleanup(server.Close)
	in.url = server.URL
	return in
}

func (in *inbox) count(text string) (n int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, post := range in.posts {
		if strings.Contains(post, text) {
			n++
		}
	}
	return n
}

func TestEveryPartSharesOneConnectionPrefixAndZone(t *testing.T) {
	t.Parallel()
	server, hook := valkeytest.Start(t), newInbox(t)
	acl := regexp.MustCompile(`ACL SETUSER kit .*`).FindString(string(must(os.ReadFile("../docs/valkey.md"))))
	server.Do(strings.Fields(strings.Replace(acl, "~engine_stats", "~shop", 1))...)
	tokyo, _ := time.LoadLocation("Asia/Tokyo")
	k := open(t, kit.Config{
		URL: "valkey://kit:PASSWORD@" + server.Addr, Prefix: "shop", Location: tokyo, Webhook: hook.url, Guard: true,
		Limits: map[string]gate.Limits{"web": {PerDay: 1000}}, Dashboard: []dashboard.Option{dashboard.WithLabel("staging")},
	})
	web := wrap(t, k, "web", answering)
	expired := wrap(t, k, "expired", func(context.Context) error { return &engine.HTTPError{StatusCode: http.StatusUnauthorized} })

	var dispatched int64
	for deadline := time.Now().Add(time.Minute); hook.count("expired") == 0 || k.Weight("expired") == 1; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the weight is %v, after %d posts", k.Weight("expired"), hook.count("expired"))
		}
		for _, search := range []func() error{web, expired} {
			if !engine.IsRefusal(search()) {
				dispatched++
			}
		}
	}
	if html := page(k); !strings.Contains(html, "expired") || !strings.Contains(html, "staging") {
		t.Errorf("the page is %s", html)
	}
	if !server.Says("connected_clients:2\r", "INFO", "clients") { // one is the test's own
		t.Errorf("clients: %v", server.Do("CLIENT", "LIST"))
	}
	mustClose(t, k)

	if got := storedQueries(t, stats.WithURL(server.Addr), stats.WithPrefix("shop"), stats.WithLocation(tokyo)); got != dispatched {
		t.Errorf("%d queries are stored, want %d", got, dispatched)
	}
	if keys, _ := server.Do("KEYS", "*engine_stats*").AsStrSlice(); len(keys) > 0 {
		t.Errorf("keys outside the prefix: %v", keys)
	}
	if denied, _ := server.Do("ACL", "LOG").ToArray(); len(denied) > 0 {
		t.Errorf("the documented ACL denied %v", denied)
	}
}

func TestCloseWaitsForRunningCalls(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	k, started := open(t, kit.Config{URL: server.Addr}), make(chan struct{})
	slow := wrap(t, k, "slow", func(context.Context) error {
		close(started)
		time.Sleep(300 * time.Millisecond)
		return nil
	})
	go func() { _ = slow() }()
	<-started
	mustClose(t, k)
	if got := storedQueries(t, stats.WithURL(server.Addr)); got != 1 {
		t.Errorf("%d queries are stored", got)
	}
	mustClose(t, k)
	if err := wrap(t, k, "later", answering)(); err != nil {
		t.Errorf("a call after Close: %v", err)
	}
}

func TestCloseWaitsForCallsThatAFanOutLeftOnTheirWay(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	k, left := open(t, kit.Config{URL: server.Addr}), make(chan struct{})
	type textEngine = engine.Engine[engine.Query, engine.Response]
	wrapped := func(name string) textEngine {
		return must(kit.Wrap(k, name, engine.Func(func(context.Context, engine.Query) (engine.Response, error) {
			return engine.Response{Results: []engine.Result{{URL: "https://example.com/"}}}, nil
		}), engine.Describe))
	}
	behindCache := func(e textEngine, slow bool) textEngine {
		return engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
			if slow {
				<-left
				time.Sleep(100 * time.Millisecond)
			}
			return e.Search(ctx, q)
		})
	}
	group := must(fanout.New(map[string]textEngine{"web": behindCache(wrapped("web"), false), "news": behindCache(wrapped("news"), true)},
		fanout.WithSoftTimeout(time.Millisecond), fanout.WithTimeout(time.Minute)))
	must(group.Search(t.Context(), engine.Query{Text: "otters"}))
	close(left)
	mustClose(t, k)
	if got := storedQueries(t, stats.WithURL(server.Addr)); got != 2 {
		t.Errorf("%d queries are stored, want 2", got)
	}
}

func TestCloseWaitsForARetry(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	k, started := open(t, kit.Config{URL: server.Addr, Retry: true}), make(chan struct{})
	var attempts atomic.Int32
	web := wrap(t, k, "web", func(context.Context) error {
		if attempts.Add(1) > 1 {
			return nil
		}
		close(started)
		return engine.ErrRateLimited
	})
	go func() { _ = web() }()
	<-started
	mustClose(t, k)
	if got := storedQueries(t, stats.WithURL(server.Addr)); got != 2 {
		t.Errorf("%d queries are stored, want 2", got)
	}
}

func TestCloseGivesUpOnAStuckCallAndStoresTheRest(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	k, started, release := open(t, kit.Config{URL: server.Addr}), make(chan struct{}), make(chan struct{})
	defer close(release)
	stuck := wrap(t, k, "stuck", func(context.Context) error {
		close(started)
		<-release
		return nil
	})
	go func() { _ = stuck() }()
	<-started
	_ = wrap(t, k, "web", answering)()

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := k.Close(ctx); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "still running") {
		t.Errorf("got %v", err)
	}
	if got := storedQueries(t, stats.WithURL(server.Addr)); got != 1 {
		t.Errorf("%d queries are stored", got)
	}
}

func TestSharedConnectionOutlivesARestart(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	k := open(t, kit.Config{URL: server.Addr, Limits: map[string]gate.Limits{"web": {PerDay: 1000}}})
	web := wrap(t, k, "web", answering)
	before := errors.Join(web(), k.MeterProvider().ForceFlush(t.Context()))
	server.Kill()
	during := web()
	server.Start()
	if err := errors.Join(before, during, web()); err != nil {
		t.Fatal(err)
	}
	mustClose(t, k)
	if got := storedQueries(t, stats.WithURL(server.Addr)); got != 3 {
		t.Errorf("%d queries are stored, want 3", got)
	}
}

func TestTrafficCannotHoldUpClose(t *testing.T) {
	k := open(t, kit.Config{})
	busy := wrap(t, k, "busy", func(context.Context) error { time.Sleep(5 * time.Millisecond); return nil })
	ctx, stop := context.WithTimeout(t.Context(), 30*time.Second)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	for range 20 {
		wg.Go(func() {
			for ctx.Err() == nil {
				_ = busy()
			}
		})
	}
	time.Sleep(20 * time.Millisecond)
	if err := k.Close(ctx); err != nil {
		t.Error(err)
	}
}

func TestWithoutValkeyTheGateStillWorks(t *testing.T) {
	k := open(t, kit.Config{Limits: map[string]gate.Limits{"web": {PerMonth: 2}}})
	web := wrap(t, k, "web", answering)
	if first, second, third := web(), web(), web(); first != nil || second != nil || !engine.IsRefusal(third) {
		t.Errorf("got %v, %v and %v", first, second, third)
	}
	if html := page(k); k.Weight("web") != 1 || !strings.Contains(html, "VALKEY_URL") {
		t.Errorf("the weight is %v, and the page %s", k.Weight("web"), html)
	}
}

func TestRetryIsThereIfAskedFor(t *testing.T) {
	for _, retry := range []bool{false, true} {
		failure := engine.ErrRateLimited
		err := wrap(t, open(t, kit.Config{Retry: retry}), "web", func(context.Context) (err error) {
			err, failure = failure, nil
			return err
		})()
		if (err == nil) != retry {
			t.Errorf("with Retry %v: %v", retry, err)
		}
	}
}

func TestSecondWrappingNeverCountsTwice(t *testing.T) {
	bare := engine.Func(func(context.Context, engine.Query) (engine.Response, error) { return engine.Response{}, nil })
	for _, c := range []kit.Config{{}, {Retry: true}, {Guard: true}} {
		c.Limits = map[string]gate.Limits{"web": {PerMonth: 1}}
		k := open(t, c)
		twice, err := kit.Wrap(k, "web", must(kit.Wrap(k, "web", bare, engine.Describe)), engine.Describe)
		if err == nil {
			_, err = twice.Search(t.Context(), engine.Query{})
		}
		if rejected := c.Retry || c.Guard; (err != nil) != rejected || engine.IsRefusal(err) {
			t.Errorf("with %+v: %v", c, err)
		}
	}
}

func TestMetricsGoToOTLPAndReadersButNoGlobal(t *testing.T) {
	otlp, reader, global := newInbox(t), sdkmetric.NewManualReader(), otel.GetMeterProvider()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", otlp.url)
	k := open(t, kit.Config{Readers: []sdkmetric.Reader{reader}})
	_ = wrap(t, k, "web", answering)()

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &collected); err != nil || len(collected.ScopeMetrics) == 0 {
		t.Errorf("collected %v, %v", collected, err)
	}
	if mustClose(t, k); otlp.count("search.engine.calls") != 1 || otlp.count("service.instance.id") != 1 {
		t.Errorf("posts: %q", otlp.posts)
	}
	if otel.GetMeterProvider() != global {
		t.Error("the global provider has changed")
	}

	t.Setenv("OTEL_METRICS_EXPORTER", "none")
	k = open(t, kit.Config{})
	_ = wrap(t, k, "web", answering)()
	if mustClose(t, k); otlp.count("search.engine.calls") != 1 {
		t.Error("metrics were forwarded although they are switched off")
	}
}

func TestBadSettingIsNamedAndNoSecretIsShown(t *testing.T) {
	url := valkeytest.FreeAddr(t)
	for want, c := range map[string]struct {
		config kit.Config
		env    map[string]string
	}{
		"Config.URL":                  {config: kit.Config{URL: "http://:secret@localhost"}},
		"VALKEY_URL":                  {env: map[string]string{"VALKEY_URL": "redis://:secret@localhost:port"}},
		"Config.Prefix":               {config: kit.Config{Prefix: "a{b}"}},
		"Config.Webhook":              {config: kit.Config{URL: url, Webhook: "localhost/hooks/secret"}},
		"need stored stats":           {config: kit.Config{Webhook: "http://localhost/hooks/secret"}},
		"PerDay":                      {config: kit.Config{URL: url, Limits: map[string]gate.Limits{"web": {PerDay: -1}}}},
		"Config.Readers":              {config: kit.Config{Readers: []sdkmetric.Reader{nil}}},
		"Config.Dashboard":            {config: kit.Config{Dashboard: []dashboard.Option{nil}}},
		"OTEL_EXPORTER_OTLP_ENDPOINT": {env: map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": "secret@localhost:4318"}},
		"OTEL_EXPORTER_OTLP_PROTOCOL": {env: map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": "http://" + url, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}},
	} {
		t.Run(want, func(t *testing.T) {
			for name, value := range c.env {
				t.Setenv(name, value)
			}
			if _, err := kit.Open(c.config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("got %v", err)
			}
		})
	}
}
