package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"

	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

// run is the whole gateway. Its replicas share their stats, limits and suspensions
// through the Valkey at VALKEY_URL.
func run(ctx context.Context, addr string, apis map[string]string) (err error) {
	exp, errExporter := exporter.New()
	reader, errReader := stats.NewReader()
	g, errGate := gate.New(gate.WithLimits("news", gate.Limits{PerSecond: 5}), gate.WithLimits("paid", gate.Limits{PerDay: 2000}))
	if err := errors.Join(errExporter, errReader, errGate); err != nil {
		return err
	}
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(exp)))
	otel.SetMeterProvider(provider)
	watcher := watch.New(reader, watch.WithWebhook(os.Getenv("WEBHOOK_URL")))
	defer reader.Close()
	defer watcher.Close()
	defer func() { err = errors.Join(err, g.Close(), provider.Shutdown(context.Background())) }()

	engines := map[string]engine.Engine[engine.Query, engine.Response]{}
	for name, url := range apis {
		if engines[name], err = otelsearch.Wrap(name, jsonAPI(url), engine.Describe, otelsearch.WithGate(g)); err != nil {
			return err
		}
	}
	group, err := fanout.New(engines, fanout.WithWeights(watcher.Weight))
	if err != nil {
		return err
	}

	http.HandleFunc("GET /search", func(w http.ResponseWriter, r *http.Request) {
		answer, err := group.Search(r.Context(), engine.Query{Text: r.FormValue("q"), Limit: 10})
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			w.WriteHeader(http.StatusBadGateway) // the answer says who is missing, and why
		}
		_ = json.NewEncoder(w).Encode(answer)
	})
	http.HandleFunc("POST /chosen", func(w http.ResponseWriter, r *http.Request) {
		if err := group.Chosen(r.Context(), r.FormValue("token")); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})
	return serve(ctx, addr)
}
