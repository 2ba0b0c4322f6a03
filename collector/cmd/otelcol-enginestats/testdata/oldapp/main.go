// Command oldapp is a program written for release 1, and built against each earlier release.
//
// For each line of its input, it makes that many calls of every kind to the engine
// "brave", and flushes them. Then it prints the engine's day as that release reads it.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/stats"
)

func main() {
	direct := flag.Bool("direct", false, "write to $VALKEY_URL")
	collector := flag.String("collector", "", "export to this gRPC address")
	flag.Parse()
	ctx, zone := context.Background(), must(time.LoadLocation(os.Getenv("ZONE")))

	var opts []sdkmetric.Option
	if *direct {
		opts = append(opts, sdkmetric.WithReader(exporter.NewReader(must(exporter.New(exporter.WithLocation(zone))))))
	}
	if *collector != "" {
		otlp := must(otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithEndpoint(*collector), otlpmetricgrpc.WithInsecure()))
		opts = append(opts, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(otlp)))
	}
	provider := sdkmetric.NewMeterProvider(opts...)
	recorder := must(otelsearch.NewRecorder("brave", otelsearch.WithMeterProvider(provider)))
	reader := must(stats.NewReader(stats.WithLocation(zone)))

	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		for i := range must(strconv.Atoi(lines.Text())) {
			outcome := engine.Outcome{Status: engine.Status(i % 7), Results: i % 3, AvgScore: float64(i%5 - 1), Partial: i%2 == 0, OffTopic: i%4 == 0}
			recorder.Record(ctx, outcome, time.Duration(i*i*i)*50*time.Microsecond)
		}
		must(0, provider.ForceFlush(ctx))
		result := must(reader.Read(ctx, stats.Query{Engines: []string{"brave"}, HourDays: 1}))
		if len(result.Days) != 1 || len(result.Problems) > 0 {
			log.Fatalf("read %+v, want one day", result)
		}
		must(0, json.NewEncoder(os.Stdout).Encode(result.Days[0]))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
