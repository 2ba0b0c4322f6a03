package exporter_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/alicebob/miniredis/v2"
	"github.com/valkey-io/valkey-go"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

// A bubbled is a server whose client reads only while it awaits a reply, so
// that a synctest clock can run for days.
type bubbled struct {
	*miniredis.Miniredis // nil on a real server
	db
	addr string
	down atomic.Bool
}

func startBubbled(t *testing.T, test func(*testing.T, *bubbled)) {
	mini := miniredis.RunT(t)
	(&bubbled{Miniredis: mini, addr: mini.Addr()}).run(t, test)
}

// onBoth runs a test that needs no help from miniredis on a real Valkey too.
func onBoth(t *testing.T, test func(*testing.T, *bubbled)) {
	valkeytest.Both(t, func(t *testing.T, addr string) { (&bubbled{addr: addr}).run(t, test) })
}

func (b *bubbled) run(t *testing.T, test func(*testing.T, *bubbled)) {
	synctest.Test(t, func(t *testing.T) {
		client, err := valkey.NewClient(valkey.ClientOption{
			InitAddress: []string{b.addr}, ForceSingleClient: true, DisableCache: true, DisableRetry: true,
			Dialer: net.Dialer{KeepAlive: -1}, DisableAutoPipelining: true,
			RingScaleEachConn: 4, ReadBufferEachConn: 1 << 12, WriteBufferEachConn: 1 << 12,
			DialCtxFn: func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) { return b.dial() },
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(client.Close)
		b.db = db{t, client}
		test(t, b)
	})
}

var errDown = errors.New("down")

type breakable struct {
	net.Conn
	down *atomic.Bool
}

func (p breakable) Write(data []byte) (int, error) {
	if p.down.Load() {
		return 0, errDown
	}
	return p.Conn.Write(data)
}

func (b *bubbled) dial() (net.Conn, error) {
	if b.down.Load() {
		return nil, errDown
	}
	conn, err := net.Dial("tcp", b.addr)
	return breakable{conn, &b.down}, err
}

func (b *bubbled) app(t *testing.T, loc *time.Location, interval time.Duration, options ...exporter.Option) (*app, store.Layout) {
	options = append(options, exporter.WithClient(b.Client), exporter.WithLocation(loc))
	return appConfig{interval: interval, options: options}.start(t, ""), store.Layout{Prefix: layout.Prefix, Location: loc}
}

func TestCallsJustBeforeMidnightLandOnThatDay(t *testing.T) {
	for zone, midnights := range map[string][]string{
		"UTC":               {"2000-01-02T00:00:00Z"},
		"Europe/Berlin":     {"2000-03-26T00:00:00+01:00", "2000-03-27T00:00:00+02:00"}, // a 23-hour day
		"America/New_York":  {"2000-10-29T00:00:00-04:00", "2000-10-30T00:00:00-05:00"}, // a 25-hour day
		"America/Sao_Paulo": {"2000-10-08T01:00:00-02:00"},                              // 00:00 was skipped
	} {
		t.Run(zone, func(t *testing.T) {
			loc, err := time.LoadLocation(zone)
			if err != nil {
				t.Fatal(err)
			}
			// Only on a real server: miniredis takes seconds over a day's resends.
			(&bubbled{addr: valkeytest.Start(t).Addr}).run(t, func(t *testing.T, b *bubbled) {
				var a *app
				var l store.Layout
				for i, text := range midnights {
					midnight, _ := time.Parse(time.RFC3339, text)
					if a == nil {
						time.Sleep(time.Until(midnight) - 1234*time.Second)
						a, l = b.app(t, loc, 7*time.Minute)
					}
					name := fmt.Sprint("e", i)
					time.Sleep(time.Until(midnight) - 100*time.Millisecond)
					a.search(name, 3)
					time.Sleep(100 * time.Millisecond)
					a.search(name, 4)
					time.Sleep(7 * time.Minute)
					b.wantCalls(l.Keys(name, midnight.Add(-1)), 3)
					b.wantCalls(l.Keys(name, midnight), 4)
				}
			})
		})
	}
}

func TestDataLostJustBeforeMidnightIsRestoredBeforeTheDayIsSealed(t *testing.T) {
	startBubbled(t, func(t *testing.T, b *bubbled) {
		time.Sleep(24*time.Hour - 20*time.Second)
		a, l := b.app(t, time.UTC, 5*time.Second)
		a.search("e", 3)
		a.search("damaged", 1)
		time.Sleep(19 * time.Second)
		old := time.Now()
		b.FlushAll()
		b.do("SET", l.Keys("damaged", old).Ledger, "x")
		time.Sleep(2 * time.Second)
		a.search("e", 4)
		a.search("damaged", 2)
		time.Sleep(2 * time.Minute)
		b.wantCalls(l.Keys("e", old), 3)
		b.wantCalls(l.Keys("e", time.Now()), 4)
		b.wantCalls(l.Keys("damaged", time.Now()), 2)
	})
}

func TestStuckCallbackOfAnotherLibraryDelaysNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bubbled) {
		midnight, reports := time.Now().Add(24*time.Hour), handled()
		time.Sleep(24*time.Hour - time.Minute)
		a, l := b.app(t, time.UTC, 5*time.Second, exporter.WithForward(&sink{}))
		a.search("e", 1)
		a.flush()
		release := make(chan struct{})
		defer close(release)
		_, _ = a.Meter("other").Int64ObservableGauge("stuck", metric.WithInt64Callback(func(context.Context, metric.Int64Observer) error {
			<-release
			return nil
		}))
		time.Sleep(time.Minute - 100*time.Millisecond)
		a.search("e", 2)
		time.Sleep(200 * time.Millisecond)
		a.search("e", 4)

		start := time.Now()
		if err := a.Shutdown(within(t, time.Second)); err == nil || !strings.Contains(err.Error(), "stuck") || time.Since(start) > time.Second {
			t.Errorf("Shutdown, which could forward nothing: %v after %v", err, time.Since(start))
		}
		b.wantCalls(l.Keys("e", midnight.Add(-1)), 3)
		b.wantCalls(l.Keys("e", midnight), 4)
		if reports.Count("stuck") != 1 {
			t.Errorf("reported: %s", reports)
		}
	})
}

func TestSlowCallbackAtMidnightKeepsCallsWithTheirBuckets(t *testing.T) {
	startBubbled(t, func(t *testing.T, b *bubbled) {
		midnight := time.Now().Add(24 * time.Hour)
		time.Sleep(24*time.Hour - 7*time.Second)
		a, l := b.app(t, time.UTC, 5*time.Second, exporter.WithForward(&sink{}))
		_, _ = a.Meter("other").Int64ObservableGauge("slow", metric.WithInt64Callback(func(context.Context, metric.Int64Observer) error {
			time.Sleep(80 * time.Millisecond)
			return nil
		}))
		a.search("e", 1)
		time.Sleep(time.Until(midnight) - time.Second)
		a.search("e", 99)
		time.Sleep(time.Second + 10*time.Millisecond)
		a.search("e", 1)
		time.Sleep(time.Minute)
		if err := a.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		for at, want := range map[time.Time]int64{midnight.Add(-1): 100, midnight: 1} {
			b.wantCalls(l.Keys("e", at), want)
			if got := b.row(l.Keys("e", at).Detail, store.DayField)[schema.FirstBucket(engine.StatusOK)+6]; got != want {
				t.Errorf("%v has %d calls, and %d in their bucket", at, want, got)
			}
		}
	})
}

func TestAnotherReaderStuckFromTheStartDelaysNothing(t *testing.T) {
	for _, stock := range []bool{false, true} {
		startBubbled(t, func(t *testing.T, b *bubbled) {
			other, release := sdkmetric.NewManualReader(), make(chan struct{})
			defer close(release)
			a := appConfig{
				stock: stock, provider: []sdkmetric.Option{sdkmetric.WithReader(other)},
				options: []exporter.Option{exporter.WithClient(b.Client), exporter.WithLocation(time.UTC)},
			}.start(t, "")
			var calls atomic.Int32
			gauge, _ := a.Meter("other").Int64ObservableGauge("stuck")
			_, _ = a.Meter("other").RegisterCallback(func(context.Context, metric.Observer) error {
				if calls.Add(1) == 1 || !stock { // a stock reader cannot get past a callback
					<-release
				}
				return nil
			}, gauge)
			a.search("e", 3)
			go func() { _ = other.Collect(context.Background(), &metricdata.ResourceMetrics{}) }()
			synctest.Wait()

			start := time.Now()
			if err := a.Shutdown(within(t, time.Second)); err != nil || time.Since(start) > 0 {
				t.Errorf("stock=%v: Shutdown: %v after %v", stock, err, time.Since(start))
			}
			b.wantCalls(store.DefaultLayout().Keys("e", start), 3)
		})
	}
}

func TestCallsKeepTheirMinutesThroughAnOutage(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bubbled) {
		const minutes = store.KeptMinutes + 70
		time.Sleep(time.Second)
		a, l := b.app(t, time.UTC, 7*time.Second)
		keys := l.Keys("e", time.Now())
		for m := range minutes {
			b.down.Store(m >= 5)
			a.search("e", 1)
			time.Sleep(58*time.Second + 900*time.Millisecond)
			a.search("e", m%3)
			time.Sleep(1100 * time.Millisecond)
		}
		b.down.Store(false)
		a.flush()

		for m := minutes - store.KeptMinutes; m < minutes; m++ {
			if row := b.minute(keys, m); row.Calls() != int64(1+m%3) {
				t.Errorf("minute %d has %d calls", m, row.Calls())
			}
		}
		for hour := range minutes / 60 {
			if row := b.row(keys.Detail, store.HourField(hour)); row.Calls() != 120 {
				t.Errorf("hour %d has %d calls", hour, row.Calls())
			}
		}
		if ttl, _ := b.do("TTL", keys.Minutes).AsInt64(); ttl <= 0 {
			t.Errorf("the minutes have TTL %d", ttl)
		}
	})
}

func TestDayPastItsTTLIsNotRestored(t *testing.T) {
	startBubbled(t, func(t *testing.T, b *bubbled) {
		a, l := b.app(t, time.UTC, 5*time.Second, exporter.WithTTL(10*time.Minute))
		a.search("e", 3)
		time.Sleep(11 * time.Minute)
		b.FastForward(11 * time.Minute)
		time.Sleep(5 * time.Minute)
		b.wantHash(l.Keys("e", time.Now()).Hash, nil)
	})
}

func TestLastingFaultOfAnIdleEngineIsLoggedOnce(t *testing.T) {
	startBubbled(t, func(t *testing.T, b *bubbled) {
		a, l := b.app(t, time.UTC, 5*time.Second)
		a.search("e", 1)
		a.flush()
		b.do("SET", l.Keys("e", time.Now()).Ledger, "x")
		time.Sleep(5 * time.Minute)
		if a.log.Count("\n") != 1 {
			t.Errorf("log: %s", a.log)
		}
	})
}

func TestBusyEngineIsWrittenOnceAnInterval(t *testing.T) {
	startBubbled(t, func(t *testing.T, b *bubbled) {
		a, _ := b.app(t, time.UTC, 5*time.Second)
		a.search("e", 1)
		a.flush()
		synctest.Wait()
		before := b.CommandCount()
		a.search("e", 1)
		time.Sleep(5*time.Second + 10*time.Millisecond)
		perWrite := b.CommandCount() - before

		before = b.CommandCount()
		for range 10 {
			a.search("e", 1)
			time.Sleep(5*time.Second + 10*time.Millisecond)
		}
		if got := b.CommandCount() - before; got != 10*perWrite {
			t.Errorf("10 intervals took %d commands, and one write takes %d", got, perWrite)
		}
	})
}

func TestIdleEngineIsRestoredWithinAMinute(t *testing.T) {
	startBubbled(t, func(t *testing.T, b *bubbled) {
		a, l := b.app(t, time.UTC, 5*time.Second)
		a.search("e", 3)
		time.Sleep(6 * time.Second)
		keys, written := l.Keys("e", time.Now()), b.CommandCount()
		time.Sleep(50 * time.Second)
		if n := b.CommandCount() - written; n != 0 {
			t.Errorf("an idle engine cost %d commands", n)
		}
		b.FlushAll()
		time.Sleep(5 * time.Second)
		b.wantCalls(keys, 3)
	})
}

func TestDayLongOutageStaysSmallAndKeepsItsHours(t *testing.T) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	startBubbled(t, func(t *testing.T, b *bubbled) {
		time.Sleep(12*time.Hour + time.Second)
		b.down.Store(true)
		before, start := heap(), time.Now()
		a, l := b.app(t, time.UTC, 5*time.Minute)
		for range 24 * 6 {
			for i := range 50 {
				a.search(fmt.Sprint("e", i), 10)
			}
			time.Sleep(10 * time.Minute)
		}
		synctest.Wait()
		held := heap() - before
		if t.Logf("50 engines hold %d kB after 24 hours", held/1000); held > 5e6 {
			t.Error("that is more than 5 MB")
		}
		b.down.Store(false)
		time.Sleep(2 * time.Minute)

		for _, keys := range []store.Keys{l.Keys("e7", start), l.Keys("e7", time.Now())} {
			b.wantCalls(keys, 12*60)
		}
		for hour := 12; hour < 24; hour++ {
			if row := b.row(l.Keys("e7", start).Detail, store.HourField(hour)); row.Calls() != 60 {
				t.Errorf("hour %d has %d calls", hour, row.Calls())
			}
		}
		if a.log.Count("\n") != 2 {
			t.Errorf("log: %s", a.log)
		}
	})
}
