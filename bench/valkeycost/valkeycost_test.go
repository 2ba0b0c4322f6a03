// Package valkeycost measures what the stats cost Valkey, on servers that it starts.
package valkeycost

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

const (
	engines = 50
	rate    = 10_000
	period  = 61 * time.Second // takes in one of the resends
)

func name(i int) string { return fmt.Sprint("engine", i) }

type call struct {
	engine  int
	outcome engine.Outcome
	latency time.Duration
}

func randomCall(rng *rand.Rand) call {
	c := call{engine: rng.IntN(engines), latency: time.Duration(80e6 * math.Exp(rng.NormFloat64()))}
	if rng.IntN(20) == 0 {
		c.outcome.Status = engine.Status(1 + rng.IntN(5))
	} else {
		c.outcome.Results, c.outcome.AvgScore = rng.IntN(20), 10*rng.Float64()
	}
	return c
}

// A tracker takes 10 ms of calls at a time.
type tracker func(calls []call)

// perCall sends a MULTI for each call, pipelined, which flatters Valkey's CPU.
func perCall(b *testing.B, addr string) tracker {
	c := valkeytest.Client(b, addr)
	return func(calls []call) {
		var commands valkey.Commands
		for _, call := range calls {
			key, o := store.DefaultLayout().Keys(name(call.engine), time.Now()).Hash, call.outcome
			adds := [...]int64{0: 1, 1: int64(o.Results), 4: call.latency.Milliseconds(), 5: int64(o.AvgScore * 1000)}
			switch o.Status {
			case engine.StatusError, engine.StatusTimeout:
				adds[2] = 1
			case engine.StatusRateLimited:
				adds[3] = 1
			}
			commands = append(commands, c.B().Multi().Build())
			for i, field := range store.HashFields {
				commands = append(commands, c.B().Hincrby().Key(key).Field(field).Increment(adds[i]).Build())
			}
			commands = append(commands, c.B().Expire().Key(key).Seconds(7_776_000).Build(), c.B().Exec().Build())
		}
		c.DoMulti(context.Background(), commands...)
	}
}

// replicas spreads the calls over n processes' worth of providers. When idle,
// only the first calls are made.
func replicas(n int, idle bool) func(*testing.B, string) tracker {
	return func(b *testing.B, addr string) tracker {
		recorders := make([][engines]*otelsearch.Recorder, n)
		for i := range recorders {
			e, err := exporter.New(exporter.WithURL(addr), exporter.WithLogger(slog.New(slog.DiscardHandler)))
			if err != nil {
				b.Fatal(err)
			}
			p := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(e)))
			b.Cleanup(func() { _ = p.Shutdown(b.Context()) })
			for j := range engines {
				recorders[i][j], _ = otelsearch.NewRecorder(name(j), otelsearch.WithMeterProvider(p))
				recorders[i][j].Record(b.Context(), engine.Outcome{}, 0)
			}
			if err := p.ForceFlush(b.Context()); err != nil {
				b.Fatal(err)
			}
		}
		return func(calls []call) {
			for i, c := range calls {
				if !idle {
					recorders[i%n][c.engine].Record(context.Background(), c.outcome, c.latency)
				}
			}
		}
	}
}

// sum adds up the figures that a pattern finds in INFO.
func sum(s *valkeytest.Server, pattern string) (total float64) {
	info, _ := s.Do("INFO", "everything").ToString()
	for _, m := range regexp.MustCompile(`(?m)^`+pattern+`([0-9.]+)`).FindAllStringSubmatch(info, -1) {
		v, _ := strconv.ParseFloat(m[1], 64)
		total += v
	}
	return total
}

// Every tracker gets the same calls at the same time, each on its own server.
func BenchmarkTraffic(b *testing.B) {
	setups := map[string]func(*testing.B, string) tracker{
		"per-call": perCall, "1-process": replicas(1, false), "50-replicas": replicas(50, false), "idle": replicas(1, true),
	}
	const cpu = `used_cpu_(?:sys|user):`
	var wg sync.WaitGroup
	var mu sync.Mutex
	for label, setup := range setups {
		server := valkeytest.Start(b)
		track := setup(b, server.Addr)
		wg.Go(func() {
			rng, calls := rand.New(rand.NewPCG(1, 1)), make([]call, rate/100)
			cpuBefore, start := sum(server, cpu), time.Now()
			server.Do("CONFIG", "RESETSTAT")
			for due := time.Duration(0); due < period; due += 10 * time.Millisecond {
				time.Sleep(due - time.Since(start))
				for i := range calls {
					calls[i] = randomCall(rng)
				}
				track(calls)
			}
			seconds := time.Since(start).Seconds()
			bytes := sum(server, `total_net_(?:in|out)put_bytes:`)
			mu.Lock()
			defer mu.Unlock()
			b.ReportMetric(bytes/seconds, label+"-B/s")
			b.ReportMetric(sum(server, `cmdstat_\S+:calls=`)/seconds, label+"-commands/s")
			b.ReportMetric(100*(sum(server, cpu)-cpuBefore)/seconds, label+"-%CPU")
		})
	}
	wg.Wait()
}

func addCalls(row *schema.Row, rng *rand.Rand, n int) {
	for range n {
		c := randomCall(rng)
		row[c.outcome.Status]++
		row[schema.Results] += int64(c.outcome.Results)
		row[schema.Empty+schema.Column(rng.IntN(3))] += int64(rng.IntN(20) / 19)
		row[schema.Micros] += c.latency.Microseconds()
		row[schema.Millis] += c.latency.Milliseconds()
		row[schema.ScorePositive] += int64(c.outcome.AvgScore * 1000)
		bucket, _ := slices.BinarySearch(schema.Bounds[:], c.latency.Seconds())
		row[schema.FirstBucket(c.outcome.Status)+schema.Column(bucket)]++
	}
}

// Valkey's time for one write, late in a day that has seen every status.
func BenchmarkScript(b *testing.B) {
	server := valkeytest.Start(b)
	s := store.Store{Conn: valkeyconn.Borrow(valkeytest.Client(b, server.Addr)), Layout: store.DefaultLayout()}
	w, rng := store.Write{Stream: store.Stream{Writer: "w", Engine: "e"}, Day: time.Now(), Sure: true}, rand.New(rand.NewPCG(1, 1))
	var totals schema.Row
	addCalls(&totals, rng, 100_000)
	for b.Loop() {
		addCalls(&totals, rng, 20)
		w.Steps = []store.Step{{Totals: schema.Pack(totals[:])}}
		r := s.Write(b.Context(), []store.Write{w})[0]
		if r.Err != nil {
			b.Fatal(r.Err)
		}
		w.Acked, w.Receipt = w.Steps[0].Totals, r.Receipt
	}
	b.ReportMetric(sum(server, `cmdstat_evalsha:calls=\d+,usec=`)/float64(b.N), "valkey-µs/op")
}

// Ninety days of the same load from 50 replicas, written by the real script.
func BenchmarkMemory(b *testing.B) {
	server := valkeytest.Start(b)
	s := store.Store{Conn: valkeyconn.Borrow(valkeytest.Client(b, server.Addr)), Layout: store.DefaultLayout()}
	empty, rng := sum(server, `used_memory:`), rand.New(rand.NewPCG(1, 1))

	var hour schema.Row // of one engine on one replica
	addCalls(&hour, rng, rate*3600/engines/50)
	for age := range 90 {
		// Once a day's ledger has expired, it cannot matter how many wrote to it.
		day, writers := s.Day(time.Now().AddDate(0, 0, -age)), 50
		expired := time.Duration(age-1)*24*time.Hour >= store.LedgerTTL
		if expired {
			writers = 1
		}
		steps := make([]store.Step, 24)
		for h := range steps {
			totals := hour
			for c := range totals {
				totals[c] *= int64((h + 1) * 50 / writers)
			}
			steps[h] = store.Step{Minute: 60 * h, Totals: schema.Pack(totals[:])}
		}
		for e := range engines {
			writes := make([]store.Write, writers)
			for w := range writes {
				writes[w] = store.Write{Stream: store.Stream{Writer: fmt.Sprintf("%016d", w), Engine: name(e)}, Day: day, Steps: steps}
			}
			for _, r := range s.Write(b.Context(), writes) {
				if r.Err != nil {
					b.Fatal(r.Err)
				}
			}
			if expired {
				server.Do("DEL", s.Keys(name(e), day).Ledger)
			}
		}
	}
	b.ReportMetric((sum(server, `used_memory:`)-empty)/1e6, "MB")
}
