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
)

func TestPlainFailureIsDegradedOnTheFirstDay(t *testing.T) {
	t.Setenv("VALKEY_URL", valkeytest.Start(t).Addr)
	e, errExporter := exporter.New()
	g, errGate := gate.New(gate.WithLogger(slog.New(slog.DiscardHandler)))
	if err := errors.Join(errExporter, errGate); err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(e)))

	for name, c := range map[string]struct {
		outcome engine.Outcome
		err     error
	}{
		"breaker": {err: engine.ErrRefused},
		"dead":    {err: engine.WithReason(errors.New("no route"), engine.ReasonNetwork)},
		"empty":   {},
		"fine":    {outcome: engine.Outcome{Results: 9}},
		"hung":    {err: context.Canceled},
		"rested":  {err: engine.WithReason(errors.New("expired"), engine.ReasonAuth)},
	} {
		opts := []otelsearch.Option{otelsearch.WithMeterProvider(provider)}
		if name == "rested" {
			opts = append(opts, otelsearch.WithGate(g))
		}
		search := func(context.Context, string) (engine.Outcome, error) { return c.outcome, c.err }
		wrapped, err := otelsearch.Wrap(name, engine.Func(search), func(_ string, o engine.Outcome) engine.Outcome { return o }, opts...)
		if err != nil {
			t.Fatal(err)
		}
		for range 200 {
			_, _ = wrapped.Search(t.Context(), "")
		}
	}
	if err := provider.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}

	var out string
	valkeytest.Eventually(t, "the suspension is shared", func() bool {
		out, _ = enginestats(t, 1, "check", "--format", "json")
		return strings.Contains(out, `"suspension"`)
	})
	contains(t, out, `"engine":"rested",.*"down":true,.*"suspension":{"since":`)
	out, _ = enginestats(t, 1, "check")
	contains(t, out, `\nbreaker +degraded .*refused`, `\ndead +degraded .*none of 200 calls.*network`, `\nempty +degraded .*empty`,
		`\nhung +degraded .*none of 200 calls`, `\nrested +degraded .*It is \w+ since .*auth`, `\nfine +(healthy|insufficient_data) `)

	lines, stop := startWatch(t)
	defer stop()
	for lines.Scan() && !strings.Contains(lines.Text(), " rested ") {
		contains(t, lines.Text(), ` (breaker|dead|empty|hung) is degraded\.`)
	}
	contains(t, lines.Text(), `rested is degraded\. .* It is \w+ since `)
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
