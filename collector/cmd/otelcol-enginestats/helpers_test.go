package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/internal/testkit/vectors"
)

// With this variable set the test binary is the Collector, which a test can kill.
const beCollector = "TEST_BE_COLLECTOR"

func TestMain(m *testing.M) {
	if os.Getenv(beCollector) != "" {
		main()
		return
	}
	m.Run()
}

// noon is a zone in which no test can straddle midnight by chance.
var noon = func() *time.Location {
	loc, err := time.LoadLocation(fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12))
	if err != nil {
		panic(err)
	}
	return loc
}()

// A process is a Collector that runs the sample config on ports of its own.
type process struct {
	http, grpc, metrics string
	program             string
	args, env           []string

	t       testing.TB
	logFile string
	cmd     *exec.Cmd
}

func newCollector(t testing.TB, valkeyURL string, overrides ...string) *process {
	p := &process{
		http: valkeytest.FreeAddr(t), grpc: valkeytest.FreeAddr(t), metrics: valkeytest.FreeAddr(t),
		program: os.Args[0], env: []string{beCollector + "=1", "VALKEY_URL=" + valkeyURL},
		t: t, logFile: filepath.Join(t.TempDir(), "log"),
	}
	p.args = []string{"--config", "../../config.yaml"}
	for _, yaml := range append([]string{
		"receivers::otlp::protocols::http::endpoint: " + p.http,
		"receivers::otlp::protocols::grpc::endpoint: " + p.grpc,
		"service::telemetry::metrics::readers: [{pull: {exporter: {prometheus: {host: 127.0.0.1, port: " + valkeytest.Port(p.metrics) + "}}}}]",
		"exporters::enginestats::timezone: " + noon.String(),
	}, overrides...) {
		if !strings.HasSuffix(yaml, ".yaml") {
			yaml = "yaml:" + yaml
		}
		p.args = append(p.args, "--config", yaml)
	}
	t.Cleanup(p.kill)
	return p
}

func startCollector(t testing.TB, valkeyURL string, overrides ...string) *process {
	t.Helper()
	p := newCollector(t, valkeyURL, overrides...)
	p.start()
	return p
}

func (p *process) command() *exec.Cmd {
	cmd := exec.Command(p.program, p.args...)
	cmd.Env = append(os.Environ(), p.env...)
	return cmd
}

func (p *process) start() {
	p.t.Helper()
	log, err := os.Create(p.logFile)
	must(p.t, err)
	defer log.Close()
	p.cmd = p.command()
	p.cmd.Stderr = log
	must(p.t, p.cmd.Start())
	valkeytest.Eventually(p.t, "the Collector is ready", func() bool {
		if strings.Contains(p.log(), "Error: ") {
			p.t.Fatal(p.log())
		}
		return strings.Contains(p.log(), "Everything is ready")
	})
}

func (p *process) kill() {
	if p.cmd != nil && p.cmd.Process != nil {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
		p.cmd = nil
	}
}

func (p *process) log() string {
	log, _ := os.ReadFile(p.logFile)
	return string(log)
}

func (p *process) wantLog(text string) {
	p.t.Helper()
	if !strings.Contains(p.log(), text) {
		p.t.Errorf("the log lacks %q:\n%s", text, p.log())
	}
}

// metric sums the Collector's own series that have this prefix and these labels.
func (p *process) metric(name, labels string) (sum float64) {
	p.t.Helper()
	resp, err := http.Get("http://" + p.metrics + "/metrics")
	must(p.t, err)
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	must(p.t, err)
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, name) && strings.Contains(line, labels) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			must(p.t, err)
			sum += value
		}
	}
	return sum
}

func (p *process) refused(reason string) float64 {
	p.t.Helper()
	return p.metric("otelcol_exporter_enginestats_refused_points", `reason="`+reason+`"`)
}

// post sends an OTLP/HTTP request, again while the Collector asks for that, and
// returns the status code.
func (p *process) post(header http.Header, body []byte) (code int) {
	p.t.Helper()
	valkeytest.Eventually(p.t, "the Collector is available", func() bool {
		code = p.postOnce(header, bytes.NewReader(body))
		return code != http.StatusServiceUnavailable
	})
	return code
}

func (p *process) postOnce(header http.Header, body io.Reader) int {
	p.t.Helper()
	req, err := http.NewRequestWithContext(p.t.Context(), http.MethodPost, "http://"+p.http+"/v1/metrics", body)
	must(p.t, err)
	req.Header = header
	resp, err := http.DefaultClient.Do(req)
	must(p.t, err)
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode
}

func overHTTP(t testing.TB, addr string, opts ...otlpmetrichttp.Option) sdkmetric.Exporter {
	t.Helper()
	e, err := otlpmetrichttp.New(t.Context(), append(opts, otlpmetrichttp.WithEndpoint(addr), otlpmetrichttp.WithInsecure())...)
	must(t, err)
	return e
}

func overGRPC(t testing.TB, addr string) sdkmetric.Exporter {
	t.Helper()
	e, err := otlpmetricgrpc.New(t.Context(), otlpmetricgrpc.WithEndpoint(addr), otlpmetricgrpc.WithInsecure())
	must(t, err)
	return e
}

// An app is one instance of a server that exports only when it is flushed.
type app struct {
	*sdkmetric.MeterProvider
	t testing.TB
}

func to(e sdkmetric.Exporter, opts ...sdkmetric.PeriodicReaderOption) sdkmetric.Option {
	return sdkmetric.WithReader(sdkmetric.NewPeriodicReader(e, append(opts, sdkmetric.WithInterval(time.Hour))...))
}

func startApp(t testing.TB, opts ...sdkmetric.Option) app {
	a := app{sdkmetric.NewMeterProvider(opts...), t}
	t.Cleanup(func() { _ = a.Shutdown(t.Context()) }) // canceled by now, so it exports nothing
	return a
}

func (a app) search(name string, n int) { vectors.Search(a.t, a.MeterProvider, name, n) }

// fail makes n calls that end in a network error.
func (a app) fail(name string, n int) {
	a.t.Helper()
	r, err := otelsearch.NewRecorder(name, otelsearch.WithMeterProvider(a.MeterProvider))
	must(a.t, err)
	for range n {
		r.Record(context.Background(), engine.Outcome{Status: engine.StatusError, Reason: engine.ReasonNetwork}, time.Millisecond)
	}
}

var hashOf = vectors.HashOf

func (a app) flush() {
	a.t.Helper()
	must(a.t, a.ForceFlush(a.t.Context()))
}

// A db is a Valkey, and a way to see what it holds.
type db struct {
	*valkeytest.Server
	t      testing.TB
	client valkey.Client
}

func startDB(t testing.TB) db {
	t.Helper()
	server := valkeytest.Start(t)
	return db{server, t, valkeytest.Client(t, server.Addr)}
}

func keyOn(day time.Time, name string) string {
	return "engine_stats:" + name + ":" + day.In(noon).Format(time.DateOnly)
}

func today(name string) string { return keyOn(time.Now(), name) }

func (d db) hash(key string) map[string]int64 {
	d.t.Helper()
	hash, err := d.client.Do(d.t.Context(), d.client.B().Hgetall().Key(key).Build()).AsIntMap()
	must(d.t, err)
	return hash
}

// row returns an engine's stored row for the day that holds a time.
func (d db) row(name string, day time.Time) schema.Row {
	d.t.Helper()
	packed, _ := d.Do("HGET", store.Layout{Prefix: "engine_stats", Location: noon}.Keys(name, day).Detail, store.DayField).ToString()
	return schema.RowOf(packed)
}

func (d db) wantHash(key string, want map[string]int64) {
	d.t.Helper()
	if got := d.hash(key); !maps.Equal(got, want) {
		d.t.Errorf("%s is %v, want %v", key, got, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
