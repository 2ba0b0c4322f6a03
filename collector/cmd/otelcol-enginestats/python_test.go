package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"go.opentelemetry.io/otel/metric/noop"

	"github.com/otelsearch/otelsearch/internal/testkit/vectors"
)

// runPython runs a program that can import the reporter of docs/collector.md.
func runPython(t *testing.T, c *process, program string) {
	t.Helper()
	python := cmp.Or(os.Getenv("OTELSEARCH_PYTHON"), "python3")
	if err := exec.Command(python, "-c", "import opentelemetry.exporter.otlp.proto.http.metric_exporter").Run(); err != nil && os.Getenv("CI") != "" {
		t.Fatalf("CI is set, but %s lacks the OpenTelemetry SDK: %v", python, err)
	} else if err != nil {
		t.Skipf("%s lacks the OpenTelemetry SDK", python)
	}
	page, err := os.ReadFile("../../../docs/collector.md")
	must(t, err)
	cmd := exec.CommandContext(t.Context(), python, "-c", program)
	cmd.Dir = t.TempDir()
	must(t, os.WriteFile(filepath.Join(cmd.Dir, "enginestats.py"), regexp.MustCompile("(?s)```python\n(.*?)```").FindSubmatch(page)[1], 0o600))
	cmd.Env = append(os.Environ(), "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=http://"+c.http+"/v1/metrics", "OTEL_METRIC_EXPORT_INTERVAL=200")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestPythonReporterGivesTheTrackersHashes(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	c := startCollector(t, d.Addr)
	calls, err := filepath.Abs("../../../internal/testkit/vectors/tracker.json")
	must(t, err)
	runPython(t, c, `
import enginestats, json
for c in json.load(open(r"`+calls+`"))["calls"]:
    enginestats.record(c["engine"], c["status"], c["latency_us"] / 1e6, c["results"], c["avg_score"])
enginestats.record("odd", "timout", 0.007)
enginestats.record("odd", "ok", -1, -2, float("nan"))
`)
	for name, hash := range vectors.Replay(t, noop.NewMeterProvider()) {
		d.wantHash(today(name), hash)
		if got := timedCalls(d, name); got != hash["queries"] {
			t.Errorf("%s has %d latencies, want %d", name, got, hash["queries"])
		}
	}
	d.wantHash(today("odd"), map[string]int64{"queries": 2, "results_returned": 0, "errors": 1, "rate_limited": 0, "total_latency_ms": 7, "total_score": 0})
}

// The parent makes 30 calls, before, during and after the lives of three workers
// that make 180. Each worker outlives several exports.
const forkingServer = `
import enginestats, os, sys, time
def search(n):
    for _ in range(n):
        enginestats.record("brave", "ok", 0.007, 3, 0.5)
search(10)
for n in (90, 50, 40):
    if os.fork() == 0:
        search(n)
        time.sleep(1)
        sys.exit()
search(10)
for _ in range(3):
    assert os.wait()[1] == 0
search(10)
`

func TestPythonReporterCountsForkedWorkersOnce(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	c := startCollector(t, d.Addr)
	runPython(t, c, forkingServer)
	d.wantHash(today("brave"), hashOf(210))
	if got := c.metric("otelcol_exporter_enginestats_", ""); got > c.metric("otelcol_exporter_enginestats_held_writes", "") {
		t.Errorf("the Collector counted troubles:\n%s", c.log())
	}
}

func TestForkedWorkersThatKeepTheirWriterIDAreReported(t *testing.T) {
	t.Parallel()
	for name, mistake := range map[string]string{
		"inherited totals": "import os; os.getpid = lambda: 1",
		"fixed id":         "import enginestats; enginestats.token_hex = lambda n: 'pod-1'",
	} {
		t.Run(name, func(t *testing.T) {
			c := startCollector(t, startDB(t).Addr)
			runPython(t, c, mistake+forkingServer)
			c.wantLog("several processes seem to share this search.writer.id")
			if c.metric("otelcol_exporter_enginestats_uncertain_writes", "") == 0 {
				t.Error("counted no uncertain write")
			}
		})
	}
}
