package cost

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

func valkeyReader(url string, opts ...exporter.ReaderOption) sdkmetric.Reader {
	return exporter.NewReader(must(exporter.New(exporter.WithURL(url), exporter.WithLogger(slog.New(slog.DiscardHandler)))), opts...)
}

func delivering(b *testing.B, url string, interval time.Duration, n int) (*sdkmetric.MeterProvider, []searcher) {
	p, engines := provider(b, valkeyReader(url, exporter.WithInterval(interval))), make([]searcher, n)
	for i := range engines {
		engines[i] = wrapIn(p)(fmt.Sprint("engine", i))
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

// From reading the totals to Valkey's last reply.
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

// The process's peak resident memory while 10,000 engines each see every status
// and a wide range of latencies between writes. Run it alone, on Linux.
func BenchmarkPeakMemory(b *testing.B) {
	p := provider(b, valkeyReader(valkeytest.Start(b).Addr))
	recorders := make([]*otelsearch.Recorder, schema.MaxEngines)
	for i := range recorders {
		recorders[i] = must(otelsearch.NewRecorder(fmt.Sprint("engine", i), otelsearch.WithMeterProvider(p)))
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for b.Loop() {
		for _, r := range recorders {
			for i := range 3 * int(schema.NumStatuses) {
				outcome := engine.Outcome{Status: engine.Status(i % int(schema.NumStatuses)), Results: 10, AvgScore: 1.5}
				r.Record(b.Context(), outcome, time.Duration(80e6*math.Exp(rng.NormFloat64())))
			}
		}
		if err := p.ForceFlush(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
	peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(must(os.ReadFile("/proc/self/status")))[1]
	b.ReportMetric(must(strconv.ParseFloat(string(peak), 64))*1024/1e6, "peak-MB")
}
