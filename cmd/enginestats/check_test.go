package main

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/quality"
)

// A replica is a server's telemetry and gate, on a real Valkey that VALKEY_URL names.
type replica struct {
	t        *testing.T
	gate     *gate.Gate
	provider *sdkmetric.MeterProvider
}

func startReplica(t *testing.T, opts ...gate.Option) replica {
	t.Setenv("VALKEY_URL", valkeytest.Start(t).Addr)
	e, errExporter := exporter.New()
	g, errGate := gate.New(append(opts, gate.WithLogger(slog.New(slog.DiscardHandler)))...)
	if err := errors.Join(errExporter, errGate); err != nil {
		t.Fatal(err)
	}
	r := replica{t, g, sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(e)))}
	t.Cleanup(func() { _, _ = g.Close(), r.provider.Shutdown(context.Background()) })
	return r
}

// call makes n calls that end alike, stores their stats, and reports whether the last was refused.
func (r replica) call(name string, n int, outcome engine.Outcome, failure error, opts ...otelsearch.Option) (refused bool) {
	search := engine.Func(func(context.Context, string) (engine.Outcome, error) { return outcome, failure })
	describe := func(_ string, o engine.Outcome) engine.Outcome { return o }
	wrapped, err := otelsearch.Wrap(name, search, describe, append(opts, otelsearch.WithMeterProvider(r.provider))...)
	if err != nil {
		r.t.Fatal(err)
	}
	for range n {
		_, err = wrapped.Search(r.t.Context(), "")
	}
	if err := r.provider.ForceFlush(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
	return errors.Is(err, engine.ErrRefused)
}

func TestSpentQuotaFailsTheCheckAndAnOperatorsSuspensionDoesNot(t *testing.T) {
	r := startReplica(t, gate.WithLimits("paid", gate.Limits{PerMonth: 200}))
	answer, gated := engine.Outcome{Results: 9}, otelsearch.WithGate(r.gate)
	r.call("paid", 190, answer, nil, gated)
	r.call("web", 200, answer, nil, gated)
	enginestats(t, 0, "suspend", "web")
	valkeytest.Eventually(t, "the suspension holds", func() bool { return r.call("web", 100, answer, nil, gated) })
	out, _ := enginestats(t, 0, "check")
	contains(t, out, `\nweb +paused +.*operator`)

	r.call("paid", 100, answer, nil, gated)
	out, _ = enginestats(t, 1, "check")
	contains(t, out, `\npaid +degraded +.*quota`, `\nweb +paused `)
	out, _ = enginestats(t, 0, "incidents")
	contains(t, out, `\npaid .* open +90 +\d+ +quota `, `\nweb .* open .* operator `)
	out, _ = enginestats(t, 0, "weights")
	contains(t, out, `\npaid +degraded `, `\nweb +paused `)
}

func TestPlainFailureIsDegradedOnTheFirstDay(t *testing.T) {
	r := startReplica(t)
	for name, c := range map[string]struct {
		outcome engine.Outcome
		err     error
	}{
		"breaker": {err: engine.ErrRefused},
		"dead":    {err: engine.WithReason(errors.New("no route"), engine.ReasonNetwork)},
		"empty":   {},
		"fine":    {outcome: engine.Outcome{Results: 9}},
		"hung":    {err: context.Canceled},
	} {
		r.call(name, 200, c.outcome, c.err)
	}
	valkeytest.Eventually(t, "the gate refuses", func() bool {
		return r.call("rested", 20, engine.Outcome{}, engine.WithReason(errors.New("expired"), engine.ReasonAuth), otelsearch.WithGate(r.gate))
	})

	var out string
	valkeytest.Eventually(t, "the suspension is shared", func() bool {
		out, _ = enginestats(t, 1, "check", "--format", "json")
		return strings.Contains(out, `"suspension"`)
	})
	contains(t, out, `"engine":"rested",.*"down":true,.*"suspension":{"since":`)
	out, _ = enginestats(t, 1, "check")
	contains(t, out, `\nbreaker +degraded .*refused`, `\ndead +degraded .*none of 200 calls.*network`, `\nempty +degraded .*empty`,
		`\nhung +degraded .*none of 200 calls`, `\nrested +degraded .*auth.*It stays suspended until`, `\nfine +(healthy|insufficient_data) `)

	lines, stop := startWatch(t)
	defer stop()
	for lines.Scan() && !strings.Contains(lines.Text(), " rested ") {
		contains(t, lines.Text(), ` (breaker|dead|empty|hung) is degraded\.`)
	}
	contains(t, lines.Text(), `rested is degraded\. .* It stays suspended until `)
}

func TestStatsThatHaveStoppedFailTheCheck(t *testing.T) {
	database(t, seed.Sample(time.Now().UTC().Add(-38*time.Hour), 20)...)
	out, note := enginestats(t, 2, "check")
	if contains(t, note, "^enginestats: No stats since .* writers"); strings.Contains(out, "healthy") {
		t.Error(out)
	}
	lines, stop := startWatch(t)
	defer stop()
	lines.Scan()
	contains(t, lines.Text(), `The stats have stopped\. No stats since `)
}

func TestEndOfAnOperatorsSuspensionIsNoRecovery(t *testing.T) {
	now := time.Now()
	rows := stateRows([]quality.Report{{Incidents: []quality.Incident{{End: now, Text: "outage"}, {End: now, Text: "pause", Operator: true}}}}, now)
	if len(rows) != 2 || rows[1][2] != "Recovered: outage" {
		t.Errorf("got %q", rows)
	}
}
