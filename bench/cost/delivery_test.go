package cost

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

func delivering(b *testing.B, url string, interval time.Duration, n int) (*sdkmetric.MeterProvider, []searcher) {
	e := must(exporter.New(exporter.WithURL(url), exporter.WithLogger(slog.New(slog.DiscardHandler))))
	p, engines := provider(b, exporter.NewReader(e, exporter.WithInterval(interval))), make([]searcher, n)
	for i := range engines {
		engines[i] = must(otelsearch.Wrap(fmt.Sprint("engine", i), backend, describe, otelsearch.WithMeterProvider(p)))
	}
	return p, engines
}

// A call, timed from outside, while the exporter collects ten times a second.
func BenchmarkCallWhileValkeyIs(b *testing.B) {
	for _, state := range []string{"healthy", "hung", "gone"} {
		b.Run(state, func(b *testing.B) {
			server := valkeytest.Start(b)
			p, engines := delivering(b, server.Addr, 100*time.Millisecond, 50)
			if err := p.ForceFlush(b.Context()); err != nil {
				b.Fatal(err)
			}
			switch state {
			case "hung":
				server.Do("CLIENT", "PAUSE", "600000", "WRITE")
			case "gone":
				server.Kill()
			}
			took := make([]time.Duration, 0, 1<<24)
			for i := 0; b.Loop(); i++ {
				start := time.Now()
				_, _ = engines[i%len(engines)].Search(context.Background(), "q")
				took = append(took, time.Since(start))
			}
			slices.Sort(took)
			b.ReportMetric(float64(took[len(took)/2]), "p50-ns")
			b.ReportMetric(float64(took[len(took)*999/1000]), "p99.9-ns")
		})
	}
}

// From the collection to Valkey's last reply.
func BenchmarkFlush(b *testing.B) {
	for _, n := range []int{50, 500, 2500} {
		for _, busy := range []bool{true, false} {
			b.Run(fmt.Sprintf("engines=%d/busy=%v", n, busy), func(b *testing.B) {
				p, engines := delivering(b, valkeytest.Start(b).Addr, time.Hour, n)
				flush := func(engines []searcher) {
					for _, e := range engines {
						_, _ = e.Search(context.Background(), "q")
					}
					if err := p.ForceFlush(b.Context()); err != nil {
						b.Fatal(err)
					}
				}
				if flush(engines); !busy {
					engines = nil
				}
				b.ReportAllocs()
				for b.Loop() {
					flush(engines)
				}
			})
		}
	}
}
