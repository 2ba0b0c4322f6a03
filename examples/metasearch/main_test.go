package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	collector "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

func TestSearchesReachTheEmbeddedStoreAndTheDashboard(t *testing.T) {
	t.Parallel() // it mostly waits
	p := start(t, []string{smallGoroot(t)})
	embedded := p.await(`Stats go to +(\S+)`)
	if got := p.search("trim prefix").Results[0]; got.Title != "strings.TrimPrefix" || len(got.Engines) != len(engineNames) {
		t.Errorf("the first result is %+v, want strings.TrimPrefix from every engine", got)
	}
	valkeytest.Eventually(t, "the search is counted", func() bool { return counted(t, embedded, 1) })
	valkeytest.Eventually(t, "the dashboard shows it", func() bool {
		_, body := get(t, p.url+"/stats")
		return strings.Contains(body, regexpName)
	})
	for path, want := range map[string]string{
		"/": "<form", "/style.css": "color-scheme", "/overload": "search_backpressure", "/metrics": "search_engine_calls_total",
	} {
		if status, body := get(t, p.url+path); status != http.StatusOK || !strings.Contains(body, want) {
			t.Errorf("%s: status %d, want 200 and %q in:\n%s", path, status, want, body)
		}
	}
}

func TestSignalsFlush(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			valkeytest.Both(t, func(t *testing.T, addr string) {
				p := start(t, []string{smallGoroot(t), "VALKEY_URL=" + addr})
				p.search("split")
				p.search("Split(") // no regular expression, which is not the engine's fault
				if code := p.stop(signal); code != 0 {
					t.Errorf("exit code %d", code)
				}
				if totals := stored(t, addr); totals[bleveName].Queries != 2 || totals[namesName].Queries != 2 ||
					totals[regexpName].Queries != 1 || totals[regexpName].Errors != 0 {
					t.Errorf("stored %+v, want 2 queries each, but 1 and no error for regexp", totals)
				}
			})
		})
	}
}

func TestUnusedConnectionDoesNotFailTheShutdown(t *testing.T) {
	t.Parallel() // it mostly waits
	p := start(t, []string{smallGoroot(t)})
	// Package http counts such a connection's age in whole seconds, so it waits
	// longest for one that is made as a second begins.
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	spare := must(net.Dial("tcp", strings.TrimPrefix(p.url, "http://")))
	defer spare.Close()
	p.search("split") // so the spare one has been accepted
	if code := p.stop(os.Interrupt); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestSearchesWorkWithoutValkeyAndTheLossIsReported(t *testing.T) {
	t.Parallel() // it mostly waits
	p := start(t, []string{smallGoroot(t), "VALKEY_URL=valkey://:hunter2@" + valkeytest.FreeAddr(t)})
	if a := p.search("split"); len(a.Results) == 0 || a.Partial {
		t.Errorf("got %+v, want a whole answer", a)
	}
	if code := p.stop(syscall.SIGTERM); code != 1 {
		t.Errorf("exit code %d, want 1", code)
	}
	if out := p.printed(); !strings.Contains(out, "3 calls") || strings.Contains(out, "hunter2") {
		t.Error("want word of 3 calls unwritten, and no password")
	}
}

func TestBadSettingsAreExplained(t *testing.T) {
	taken := must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	for want, c := range map[string]struct{ env, args []string }{
		"choose another address": {args: []string{"-addr", taken.Addr().String()}},
		"unexpected argument":    {args: []string{"demo"}},
		"set GOROOT":             {env: []string{"GOROOT=" + t.TempDir()}},
		"URL":                    {env: []string{"VALKEY_URL=http://:hunter2@127.0.0.1"}},
		"only http/protobuf":     {env: []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + taken.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL=smoke"}},
	} {
		out, err := command(t, append([]string{smallGoroot(t)}, c.env...), c.args...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "hunter2") {
			t.Errorf("%v: %v, want a failure with %q and no password in:\n%s", c, err, want, out)
		}
	}
}

// A receiver keeps the number of engine calls in the latest OTLP export.
type receiver struct {
	collector.UnimplementedMetricsServiceServer
	calls atomic.Int64
}

func (r *receiver) Export(_ context.Context, req *collector.ExportMetricsServiceRequest) (*collector.ExportMetricsServiceResponse, error) {
	var calls int64
	for _, scope := range req.GetResourceMetrics()[0].GetScopeMetrics() {
		for _, metric := range scope.GetMetrics() {
			if metric.GetName() == "search.engine.calls" {
				for _, point := range metric.GetSum().GetDataPoints() {
					calls += point.GetAsInt()
				}
			}
		}
	}
	r.calls.Store(calls)
	return &collector.ExportMetricsServiceResponse{}, nil
}

func (r *receiver) serveHTTP(t *testing.T) (env []string) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		var export collector.ExportMetricsServiceRequest
		if err := proto.Unmarshal(must(io.ReadAll(req.Body)), &export); err != nil || req.URL.Path != "/v1/metrics" {
			t.Errorf("%s: %v", req.URL, err)
			return
		}
		must(r.Export(req.Context(), &export))
	}))
	t.Cleanup(server.Close)
	return []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL}
}

func (r *receiver) serveGRPC(t *testing.T) (env []string) {
	listener, server := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer()
	collector.RegisterMetricsServiceServer(server, r)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return []string{"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=http://" + listener.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"}
}

func TestOTLPGetsWhatValkeyGets(t *testing.T) {
	for name, serve := range map[string]func(*receiver, *testing.T) []string{"http": (*receiver).serveHTTP, "grpc": (*receiver).serveGRPC} {
		t.Run(name, func(t *testing.T) {
			var r receiver
			valkey := miniredis.RunT(t).Addr()
			p := start(t, append(serve(&r, t), smallGoroot(t), "VALKEY_URL="+valkey))
			p.search("split")
			p.search("join")
			if code := p.stop(syscall.SIGTERM); code != 0 {
				t.Errorf("exit code %d", code)
			}
			if got := r.calls.Load(); got != 6 || !counted(t, valkey, 2) {
				t.Errorf("OTLP has %d calls and Valkey %+v, want 2 for each of 3 engines in both", got, stored(t, valkey))
			}
		})
	}
}
