// Minimal counts one search in the Valkey that VALKEY_URL names.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
)

type catalog []string

func (c catalog) Search(_ context.Context, query string) (hits []string, err error) {
	for _, title := range c {
		if strings.Contains(title, query) {
			hits = append(hits, title)
		}
	}
	return hits, nil
}

func run(ctx context.Context, books catalog) (err error) {
	exp, err := exporter.New() // writes to $VALKEY_URL
	if err != nil {
		return err
	}
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(exp)))
	defer func() { err = errors.Join(err, provider.Shutdown(ctx)) }()
	otel.SetMeterProvider(provider)

	// books is anything with a Search(ctx, Q) (R, error) method.
	counted, err := otelsearch.Wrap("books", books, func(_ string, hits []string) engine.Outcome {
		return engine.Outcome{Results: len(hits)}
	})
	if err != nil {
		return err
	}
	hits, err := counted.Search(ctx, "Island")
	fmt.Println(hits)
	return err
}

func main() {
	if err := run(context.Background(), catalog{"Treasure Island", "Moby-Dick", "The Mysterious Island"}); err != nil {
		log.Fatal(err)
	}
}
