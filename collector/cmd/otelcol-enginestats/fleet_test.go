package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

const (
	instances, engines = 500, 50
	interval           = 10 * time.Second
	callsPerInterval   = 20 // to each engine of each instance, so that every stream has news
	history            = 2000
	senders            = 8
)

var yesterday = time.Now().Add(-24 * time.Hour)

// BenchmarkFleet has every instance export once in each iteration, to a
// Collector that has one core. It reports the CPU time that the Collector and
// Valkey each spend on that, and how many times over the Collector's fits in the
// export interval.
func BenchmarkFleet(b *testing.B) {
	for _, transport := range []struct {
		name    string
		connect func(testing.TB, *process) sender
	}{{"grpc", grpcSender}, {"http", httpSender(false)}, {"http+gzip", httpSender(true)}} {
		b.Run(transport.name, func(b *testing.B) {
			d := startDB(b)
			c := newCollector(b, d.Addr)
			c.env = append(c.env, "GOMAXPROCS=1")
			c.start()
			send, model := transport.connect(b, c), newInstance(b)
			collectorCPU := func() float64 { return c.metric("otelcol_process_cpu_seconds", "") }
			valkeyCPU := func() float64 { return d.info("used_cpu_user") + d.info("used_cpu_sys") }

			// Streams cost most from their second day on, with full histograms.
			exportAll(b, send, model.export(history, yesterday))
			collector0, valkey0 := collectorCPU(), valkeyCPU()
			request := model.export(history, time.Now())
			exportAll(b, send, request)
			collector1, valkey1 := collectorCPU(), valkeyCPU()
			for b.Loop() {
				exportAll(b, send, model.export(callsPerInterval, time.Now()))
			}
			perRound := (collectorCPU() - collector1) / float64(b.N)
			b.ReportMetric(perRound, "collector-cpu-s/op")
			b.ReportMetric(interval.Seconds()/perRound, "headroom")
			b.ReportMetric((valkeyCPU()-valkey1)/float64(b.N), "valkey-cpu-s/op")
			b.ReportMetric(collector1-collector0, "collector-cpu-s/midnight")
			b.ReportMetric(valkey1-valkey0, "valkey-cpu-s/midnight")
			b.ReportMetric(c.metric("otelcol_process_memory_rss", "")/1e6, "collector-MB")
			b.ReportMetric(d.info("used_memory")/1e6, "valkey-MB")
			b.ReportMetric(float64(request.Metrics().DataPointCount()), "points/request")

			for e := range engines {
				if got, want := d.hash(today(engineName(e)))["queries"], int64(instances*(history+b.N*callsPerInterval)); got != want {
					b.Errorf("%s has %d queries, want %d", engineName(e), got, want)
				}
			}
		})
	}
}

func engineName(n int) string { return fmt.Sprint("engine.number.", n) }

func (d db) info(field string) float64 {
	text, _ := d.Do("INFO").ToString()
	value, err := strconv.ParseFloat(regexp.MustCompile(field + `:([\d.]+)`).FindStringSubmatch(text)[1], 64)
	must(d.t, err)
	return value
}

// An instance is a real app, whose exports stand for those of the whole fleet.
type instance struct {
	app
	random   *rand.Rand
	exported chan []byte
}

func newInstance(b testing.TB) instance {
	exported := make(chan []byte, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		exported <- body
	}))
	b.Cleanup(server.Close)
	return instance{startApp(b, to(overHTTP(b, server.Listener.Addr().String()))), rand.New(rand.NewPCG(1, 1)), exported}
}

// export makes calls to each engine, of which a tenth fail in one of six ways.
// The request says that the instance began yesterday, and has its points at a time.
func (in instance) export(calls int, at time.Time) pmetricotlp.ExportRequest {
	for e := range engines {
		r, err := otelsearch.NewRecorder(engineName(e), otelsearch.WithMeterProvider(in.MeterProvider))
		must(in.t, err)
		for range calls {
			outcome := engine.Outcome{Results: in.random.IntN(20), AvgScore: in.random.Float64()}
			if in.random.IntN(10) == 0 {
				outcome = engine.Outcome{Status: engine.Status(1 + in.random.IntN(6))}
			}
			r.Record(in.t.Context(), outcome, time.Duration(math.Exp(in.random.NormFloat64())*float64(150*time.Millisecond)))
		}
	}
	in.flush()
	request := pmetricotlp.NewExportRequest()
	must(in.t, request.UnmarshalProto(<-in.exported))

	start, then := pcommon.NewTimestampFromTime(yesterday.Add(-interval)), pcommon.NewTimestampFromTime(at)
	for _, m := range request.Metrics().ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().All() {
		switch m.Type() {
		case pmetric.MetricTypeSum:
			for _, p := range m.Sum().DataPoints().All() {
				p.SetStartTimestamp(start)
				p.SetTimestamp(then)
			}
		case pmetric.MetricTypeHistogram:
			for _, p := range m.Histogram().DataPoints().All() {
				p.SetStartTimestamp(start)
				p.SetTimestamp(then)
			}
		}
	}
	return request
}

// exportAll sends a request under each instance's writer id.
func exportAll(b *testing.B, send sender, request pmetricotlp.ExportRequest) {
	var group errgroup.Group
	for first := range senders {
		own := pmetricotlp.NewExportRequest()
		request.Metrics().CopyTo(own.Metrics())
		scope := own.Metrics().ResourceMetrics().At(0).ScopeMetrics().At(0).Scope()
		group.Go(func() (err error) {
			for n := first; n < instances && err == nil; n += senders {
				scope.Attributes().PutStr(schema.WriterKey, fmt.Sprintf("%016d", n))
				err = send(own)
			}
			return err
		})
	}
	must(b, group.Wait())
}

type sender func(pmetricotlp.ExportRequest) error

func grpcSender(b testing.TB, c *process) sender {
	conn, err := grpc.NewClient(c.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(b, err)
	b.Cleanup(func() { conn.Close() })
	return func(request pmetricotlp.ExportRequest) (err error) {
		valkeytest.Eventually(b, "the Collector is available", func() bool {
			_, err = pmetricotlp.NewGRPCClient(conn).Export(b.Context(), request)
			return status.Code(err) != codes.Unavailable
		})
		return err
	}
}

func httpSender(compress bool) func(testing.TB, *process) sender {
	return func(_ testing.TB, c *process) sender {
		return func(request pmetricotlp.ExportRequest) error {
			body, err := request.MarshalProto()
			if err != nil {
				return err
			}
			header := http.Header{"Content-Type": {"application/x-protobuf"}}
			if compress {
				var zipped bytes.Buffer
				w := gzip.NewWriter(&zipped)
				_, _ = w.Write(body)
				w.Close()
				body, header["Content-Encoding"] = zipped.Bytes(), []string{"gzip"}
			}
			if code := c.post(header, body); code != http.StatusOK {
				return fmt.Errorf("status %d", code)
			}
			return nil
		}
	}
}
