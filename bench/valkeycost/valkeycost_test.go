// Package valkeycost measures what the stats cost Valkey, on servers that it starts.
package valkeycost

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os/exec"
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

// Valkey's time for one engine's write, by the engines in a pipeline, each one's
// earlier calls that day, and its new ones. Release 1's script, taken from git,
// gets the same totals in turn on a server of its own.
func BenchmarkScript(b *testing.B) {
	for _, c := range []struct{ engines, earlier, calls int }{
		{1, 100_000, 20}, {engines, 100_000, 1}, {engines, 100_000, 20}, {engines, 100_000, 1000}, {engines, 0, 1},
	} {
		b.Run(fmt.Sprintf("engines=%d/earlier=%d/calls=%d", c.engines, c.earlier, c.calls), func(b *testing.B) {
			server, oldServer := valkeytest.Start(b), valkeytest.Start(b)
			s, writeAsRelease1, rng := storeOn(b, server), release1(b, oldServer), rand.New(rand.NewPCG(1, 1))
			var late schema.Row
			addCalls(&late, rng, c.earlier)
			writes, totals := make([]store.Write, c.engines), slices.Repeat([]schema.Row{late}, c.engines)
			for e := range writes {
				writes[e] = store.Write{Stream: store.Stream{Writer: "w", Engine: name(e)}, Day: time.Now(), Sure: true}
			}
			write := func(minute int) {
				for e := range writes {
					addCalls(&totals[e], rng, c.calls)
					writes[e].Steps = []store.Step{{Minute: minute, Totals: schema.Pack(totals[e][:])}}
				}
				writeAsRelease1(writes)
				for e, r := range s.Write(b.Context(), writes) {
					if r.Err != nil {
						b.Fatal(r.Err)
					}
					writes[e].Acked, writes[e].Receipt = writes[e].Steps[0].Totals, r.Receipt
				}
			}
			write(0)
			server.Do("CONFIG", "RESETSTAT")
			oldServer.Do("CONFIG", "RESETSTAT")
			for i := 0; b.Loop(); i++ {
				write(i / 12 % 1440)
			}
			const spent = `cmdstat_evalsha:calls=\d+,usec=`
			now, before, n := sum(server, spent), sum(oldServer, spent), float64(b.N*c.engines)
			b.ReportMetric(now/n, "µs/write")
			b.ReportMetric(before/n, "release1-µs/write")
			b.ReportMetric(now/before, "ratio")
		})
	}
}

func storeOn(b *testing.B, server *valkeytest.Server) store.Store {
	return store.Store{Conn: valkeyconn.Borrow(valkeytest.Client(b, server.Addr)), Layout: store.DefaultLayout()}
}

// release1 returns a function that makes writes as release 1 did.
func release1(b *testing.B, server *valkeytest.Server) func([]store.Write) {
	source, err := exec.Command("git", "show", "f98c154:internal/store/read.lua", "f98c154:internal/store/write.lua").Output()
	if err != nil {
		b.Fatal("reading release 1 from git: ", err)
	}
	s, script, run := storeOn(b, server), valkeyconn.NewScript(string(source)), ""
	return func(writes []store.Write) {
		calls := make([]valkeyconn.Invocation, len(writes))
		for i, w := range writes {
			keys, step := s.Keys(w.Engine, w.Day), w.Steps[0]
			calls[i].Keys = []string{keys.Hash, keys.Detail, keys.Ledger}
			calls[i].Args = []string{w.Writer, "7776000", "345600", w.Acked, "0", run, "", "", store.HourField(step.Minute / 60), step.Totals}
		}
		for _, reply := range s.Run(b.Context(), script, calls) {
			if reply.Err != nil {
				b.Fatal(reply.Err)
			}
			run = reply.Values[2]
		}
	}
}

// The minutes of 50 engines that each have every counter in every minute, just
// before midnight and at their worst, when yesterday's have yet to expire.
func BenchmarkMinutesMemory(b *testing.B) {
	server := valkeytest.Start(b)
	s, rng := storeOn(b, server), rand.New(rand.NewPCG(1, 1))
	var totals schema.Row
	steps := make([]store.Step, store.KeptMinutes)
	for m := range steps {
		addCalls(&totals, rng, rate*60/engines)
		for c := schema.ReasonColumn(1); c < schema.ReasonColumn(engine.NumReasons); c++ {
			totals[c] += 1 + rng.Int64N(99)
		}
		for c := schema.RefusalColumn(0); c < schema.RefusalColumn(engine.NumCauses); c++ {
			totals[c] += 1 + rng.Int64N(99)
		}
		for c := schema.Shown; c <= schema.Agreed; c++ {
			totals[c] += rng.Int64N(1e8)
		}
		steps[m] = store.Step{Minute: m, Totals: schema.Pack(totals[:])}
	}
	var bytes int64
	for e := range engines {
		w := store.Write{Stream: store.Stream{Writer: "w", Engine: name(e)}, Day: time.Now(), Steps: steps, Sure: true}
		if err := s.Write(b.Context(), []store.Write{w})[0].Err; err != nil {
			b.Fatal(err)
		}
		n, _ := server.Do("MEMORY", "USAGE", s.Keys(w.Engine, w.Day).Minutes, "SAMPLES", "0").AsInt64()
		bytes += n
	}
	b.ReportMetric(float64(bytes)/1e6, "MB")
	b.ReportMetric(2*float64(bytes)/1e6, "worst-MB")
}

// Ninety days of the same load from 50 replicas, written by the real script.
func BenchmarkMemory(b *testing.B) {
	server := valkeytest.Start(b)
	s := storeOn(b, server)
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
			steps[h] = store.Step{Minute: 60 * h, HourOnly: true, Totals: schema.Pack(totals[:])}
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
