package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/internal/testkit/vectors"
	"github.com/otelsearch/otelsearch/kit"
	"github.com/otelsearch/otelsearch/overload"
	"github.com/otelsearch/otelsearch/stats"
)

const rulesDir = "../../prometheus"

func TestAlertRulesPassTheirCases(t *testing.T) {
	for _, name := range []string{"alerts.yml", "alerts_test.yml"} {
		must(os.Stat(filepath.Join(rulesDir, name))) // so that go test's cache notices a change
	}
	promtool := valkeytest.Program(t, "promtool")
	if out, err := exec.Command(promtool, "test", "rules", filepath.Join(rulesDir, "alerts_test.yml")).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

// samples are the series of one scrape.
type samples model.Vector

func scrape(t *testing.T, baseURL string) (all samples) {
	_, body := get(t, baseURL+"/metrics")
	decoder := expfmt.SampleDecoder{Dec: expfmt.NewDecoder(strings.NewReader(body), expfmt.NewFormat(expfmt.TypeTextPlain)), Opts: &expfmt.DecodeOptions{}}
	for family := (model.Vector{}); decoder.Decode(&family) == nil; {
		all = append(all, family...)
	}
	return all
}

// with returns the series that have all these label values. A name is a label too.
func (s samples) with(values ...string) samples {
	return slices.DeleteFunc(slices.Clone(s), func(sample *model.Sample) bool {
		has := slices.Collect(maps.Values(sample.Metric))
		return slices.ContainsFunc(values, func(v string) bool { return !slices.Contains(has, model.LabelValue(v)) })
	})
}

func (s samples) sum(values ...string) (sum int64) {
	for _, sample := range s.with(values...) {
		sum += int64(sample.Value)
	}
	return sum
}

// serveMetrics runs the server's telemetry and routes in this process.
// It also pushes its metrics every second to pushURL, unless that is empty.
func serveMetrics(t *testing.T, valkeyURL, pushURL string) (k *kit.Kit, baseURL string) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "")
	t.Setenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", pushURL)
	t.Setenv("OTEL_METRIC_EXPORT_INTERVAL", "1000")
	k = must(openKit(t.Context(), valkeyURL, ""))
	return k, serveKit(t, k, sharedEngines(), nil)
}

func TestPrometheusShowsValkeysTotals(t *testing.T) {
	valkeytest.Both(t, func(t *testing.T, addr string) {
		k, base := serveMetrics(t, addr, "")
		provider := k.MeterProvider()
		names := vectors.Replay(t, provider)
		if err := provider.ForceFlush(t.Context()); err != nil {
			t.Fatal(err)
		}
		all, inValkey := scrape(t, base), stored(t, addr)
		for name := range names {
			const calls = "search_engine_calls_total"
			s := all.with(name)
			got := stats.Totals{
				Queries:         s.sum(calls),
				ResultsReturned: s.sum("search_engine_results_total"),
				Errors:          s.sum(calls, "error") + s.sum(calls, "timeout"),
				RateLimited:     s.sum(calls, "rate_limited"),
				TotalLatencyMS:  s.sum("search_engine_truncated_time_milliseconds_total"),
				TotalScore:      s.sum("search_engine_score_total", "positive") - s.sum("search_engine_score_total", "negative"),
			}
			if got != inValkey[name] || got.Queries == 0 {
				t.Errorf("%s: Prometheus has %+v, Valkey %+v", name, got, inValkey[name])
			}
			// docs/prometheus.md states this cost.
			if statuses := len(s.with("search_engine_duration_seconds_count")); len(s) != 16+26*statuses {
				t.Errorf("%s has %d series for %d statuses, want 16 and 26 for each", name, len(s), statuses)
			}
		}
	})
}

// faultyEngines returns engines with one fault each. That of "emptied" waits for
// a switch, since it is judged against its own past.
func faultyEngines(names textEngine, emptied *atomic.Bool) map[string]textEngine {
	after := func(fault func(context.Context) error) textEngine {
		return engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
			return must(names.Search(ctx, q)), fault(ctx)
		})
	}
	everyOther := func(err error) textEngine {
		var calls atomic.Int64
		return after(func(context.Context) error { return []error{nil, err}[calls.Add(1)%2] })
	}
	return map[string]textEngine{
		"healthy":    names,
		"garbage":    scrambled(names, sharedDocs()),
		"flaky":      everyOther(errors.New("broken")),
		"throttled":  everyOther(engine.ErrRateLimited),
		"down":       after(func(context.Context) error { return errors.New("broken") }),
		"slow":       after(func(context.Context) error { time.Sleep(2600 * time.Millisecond); return nil }),
		"hung":       after(func(context.Context) error { return context.Canceled }),
		"locked-out": after(func(context.Context) error { return engine.ErrBlocked }),
		"metered":    names,
		"strained":   everyOther(&engine.RefusedError{Cause: engine.CauseSaturated}),
		"patchy": engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
			r, err := names.Search(ctx, q)
			r.Partial = true
			return r, err
		}),
		"hoarder": after(func(ctx context.Context) error { overload.AddBytes(ctx, 1); <-ctx.Done(); return ctx.Err() }),
		"emptied": engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
			if emptied.Load() {
				return engine.Response{}, nil
			}
			return names.Search(ctx, q)
		}),
	}
}

func TestAlertsFireInARealPrometheus(t *testing.T) {
	program := valkeytest.Program(t, "prometheus")
	t.Run("scraped", func(t *testing.T) { testAlerts(t, program, false) })
	t.Run("pushed", func(t *testing.T) {
		if help, _ := exec.Command(program, "--help").CombinedOutput(); !strings.Contains(string(help), "enable-otlp-receiver") {
			t.Skip("only Prometheus 3 has --web.enable-otlp-receiver")
		}
		testAlerts(t, program, true)
	})
}

func testAlerts(t *testing.T, program string, push bool) {
	var emptied atomic.Bool
	noValkey, addr, pushURL := valkeytest.FreeAddr(t), valkeytest.FreeAddr(t), ""
	if push {
		pushURL = "http://" + addr + "/api/v1/otlp/v1/metrics"
	}
	k, base := serveMetrics(t, noValkey, pushURL)
	guard, meters := k.Guard(), gate.WithMeterProvider(k.MeterProvider())
	metered := must(gate.New(meters, gate.WithURL(""), gate.WithLimits("metered", gate.Limits{PerMonth: 100})))
	t.Cleanup(func() { _ = metered.Close() })
	gates := map[string]*gate.Gate{"locked-out": k.Gate(), "metered": metered}
	if err := guard.Update(func(s *overload.Settings) {
		s.Duress.Memory, s.Call.Bytes, s.Call.Rate, s.Search.BodyBytes = 1e-9, 1, 1000, 1
	}); err != nil {
		t.Fatal(err)
	}
	target := base
	if push {
		target = ""
	}
	query := startPrometheus(t, program, addr, target)

	var clients sync.WaitGroup
	t.Cleanup(clients.Wait)
	repeat := func(call func()) {
		clients.Go(func() {
			for ; t.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
				clients.Go(call)
			}
		})
	}
	for name, e := range faultyEngines(sharedEngines()[namesName], &emptied) {
		opts := []otelsearch.Option{otelsearch.WithMeterProvider(k.MeterProvider())}
		if g := gates[name]; g != nil {
			opts = append(opts, otelsearch.WithGate(g))
		}
		counted := must(otelsearch.Wrap(name, overload.Wrap(guard, name, e), engine.Describe, opts...))
		repeat(func() { _, _ = counted.Search(t.Context(), engine.Query{Text: "gzip"}) })
	}
	repeat(func() {
		tooLarge := must(http.NewRequest(http.MethodGet, base+"/search", strings.NewReader("body")))
		must(http.DefaultClient.Do(tooLarge)).Body.Close() //nolint:bodyclose // closed here
	})
	valkeytest.Eventually(t, "Prometheus has seen healthy answers", func() bool {
		return len(query(`increase(search_engine_calls_total{search_engine_name="emptied"}[1m]) > 50`)) > 0
	})
	emptied.Store(true)

	want := []string{
		"SearchEngineDown down", "SearchEngineDown hung", "SearchEngineDown locked-out", "SearchEngineEmpty emptied",
		"SearchEngineErrors flaky", "SearchEngineOffTopic garbage", "SearchEnginePartial patchy", "SearchEngineQuotaSpent metered",
		"SearchEngineRefused strained", "SearchEngineSlow slow", "SearchEngineSuspended locked-out", "SearchEngineThrottled throttled",
		"SearchGateDisconnected", "SearchLoadShed", "SearchRequestsRefused", "SearchStatsBacklog",
	}
	var fired []string
	defer func() { t.Logf("fired: %q", fired) }()
	valkeytest.Eventually(t, "the alerts fire", func() bool {
		fired = nil
		for _, alert := range query(`last_over_time(ALERTS{alertstate="firing"}[5m])`) {
			fired = append(fired, strings.TrimSpace(string(alert.Metric["alertname"]+" "+alert.Metric["search_engine_name"])))
		}
		// Whether a scrape falls in the quota's last tenth is chance.
		fired = slices.DeleteFunc(fired, func(alert string) bool { return alert == "SearchEngineQuotaLow metered" })
		slices.Sort(fired)
		return !slices.ContainsFunc(want, func(alert string) bool { return !slices.Contains(fired, alert) })
	})
	if !slices.Equal(fired, want) {
		t.Errorf("want only %q", want)
	}
}

// startPrometheus listens on addr, with the shipped rules cut to seconds. It scrapes
// target, or takes OTLP if that is empty. Its query function returns nothing until
// Prometheus is ready.
func startPrometheus(t *testing.T, program, addr, target string) (query func(string) model.Vector) {
	rules := string(must(os.ReadFile(filepath.Join(rulesDir, "alerts.yml"))))
	rules = regexp.MustCompile(`\[\d+m\]`).ReplaceAllString(rules, "[10s]")
	rules = regexp.MustCompile(`for: \w+`).ReplaceAllString(rules, "for: 0s")
	rules = regexp.MustCompile(`interval: \w+`).ReplaceAllString(rules, "interval: 1s")
	rules = strings.ReplaceAll(rules, "offset 1h", "offset 10s")
	config := "global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [alerts.yml]\n"
	args := []string{"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=" + addr, "--log.level=error"}
	if target == "" {
		args = append(args, "--web.enable-otlp-receiver")
	} else {
		config += fmt.Sprintf("scrape_configs: [{job_name: metasearch, static_configs: [{targets: [%q]}]}]", strings.TrimPrefix(target, "http://"))
	}

	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = t.TempDir(), os.Stderr
	if err := errors.Join(
		os.WriteFile(filepath.Join(cmd.Dir, "alerts.yml"), []byte(rules), 0o600),
		os.WriteFile(filepath.Join(cmd.Dir, "prometheus.yml"), []byte(config), 0o600),
		cmd.Start(),
	); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })

	return func(expr string) model.Vector {
		var reply struct{ Data struct{ Result model.Vector } }
		if resp, err := http.Get("http://" + addr + "/api/v1/query?query=" + url.QueryEscape(expr)); err == nil {
			defer resp.Body.Close()
			_ = json.NewDecoder(resp.Body).Decode(&reply)
		}
		return reply.Data.Result
	}
}
