package watch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/stats"
)

// A memory stands in for Valkey, whose sockets virtual time cannot wait for.
type memory struct {
	*stats.Reader // for the record of what was told; nil without a webhook

	mu           sync.Mutex
	days         []stats.Day
	gates        []stats.Gate
	hangs        bool
	scanTakes    time.Duration
	pings, scans int
}

// newMemory holds the sample, in which "news" and "wiki" are degraded.
func newMemory() *memory {
	time.Sleep(12 * time.Hour) // virtual time begins at midnight
	days := seed.Sample(time.Now().UTC(), 30)
	slices.SortStableFunc(days, func(a, b stats.Day) int { return strings.Compare(a.Engine, b.Engine) })
	return &memory{days: days}
}

func (m *memory) do(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *memory) Location() *time.Location { return time.UTC }

func (m *memory) Ping(ctx context.Context) error {
	var hangs bool
	if m.do(func() { m.pings, hangs = m.pings+1, m.hangs }); hangs {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (m *memory) Read(ctx context.Context, q stats.Query) (result stats.Result, err error) {
	var takes time.Duration
	m.do(func() {
		for _, d := range m.days {
			if len(q.Engines) == 0 || slices.Contains(q.Engines, d.Engine) {
				if d.Detail != nil {
					d.Detail = new(*d.Detail)
				}
				result.Days = append(result.Days, d)
				result.Engines = append(result.Engines, stats.Span{Engine: d.Engine, First: d.Start, Last: d.Start})
			}
		}
		result.Engines = slices.CompactFunc(result.Engines, func(a, b stats.Span) bool { return a.Engine == b.Engine })
		if len(q.Engines) == 0 {
			m.scans, takes = m.scans+1, m.scanTakes
		}
	})
	if !q.Since.IsZero() {
		result.Days = slices.DeleteFunc(result.Days, func(d stats.Day) bool { return q.Since.Sub(d.Start) >= 24*time.Hour })
		for _, d := range result.Days {
			if d.Detail != nil {
				d.Detail.Hours = slices.DeleteFunc(slices.Clone(d.Detail.Hours), func(h stats.Hour) bool { return q.Since.Sub(h.Start) >= time.Hour })
				d.Detail.Minutes = slices.DeleteFunc(slices.Clone(d.Detail.Minutes), func(m stats.Minute) bool { return q.Since.Sub(m.Start) >= time.Minute })
			}
		}
	}
	select {
	case <-time.After(takes):
	case <-ctx.Done():
	}
	return result, ctx.Err()
}

func (m *memory) Gates(context.Context, []string) (gates []stats.Gate, _ error) {
	m.do(func() { gates = m.gates })
	return gates, nil
}

func (m *memory) addEngine(name string) {
	m.do(func() {
		m.days = append(m.days, stats.Day{Engine: name, Start: time.Now().UTC().Truncate(24 * time.Hour), Totals: stats.Totals{Queries: 1}})
	})
}

func startOn(t *testing.T, m *memory, opts ...Option) *Watcher {
	return unstarted(t, m, opts...).start()
}

func unstarted(t *testing.T, r reader, opts ...Option) *Watcher {
	w := newWatcher(r, append([]Option{WithLogger(slog.New(slog.DiscardHandler))}, opts...))
	t.Cleanup(w.Close)
	return w
}

func wait(t *testing.T, w *Watcher) *Snapshot {
	t.Helper()
	s, err := w.Wait(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestWeightsOutlastAValkeyThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		w := startOn(t, m)
		good := wait(t, w)
		news, _ := good.Engine("news")
		weight := w.Weight("news")
		if weight >= 0.9 || weight != news.Calibration.Weight || len(news.Days) != 30 || w.Weight("unknown") != 1 {
			t.Fatalf("weight = %v; %+v with %d days", weight, news.Calibration, len(news.Days))
		}

		m.do(func() { m.hangs = true })
		time.Sleep(defaultInterval + pingTimeout + time.Second)
		if s := w.Snapshot(); s.Err == nil || !s.Time.Equal(good.Time) || s.FailingSince.Sub(good.Time) != defaultInterval || w.Weight("news") != weight {
			t.Errorf("read at %v, failing since %v: %v; weight %v", s.Time, s.FailingSince, s.Err, w.Weight("news"))
		}
		m.do(func() { m.hangs = false })
		time.Sleep(defaultInterval + pingTimeout)
		if s := w.Snapshot(); s.Err != nil || !s.FailingSince.IsZero() {
			t.Errorf("still failing since %v: %v", s.FailingSince, s.Err)
		}
	})
}

func TestWeightDoesNotAllocate(t *testing.T) {
	w := startOn(t, &memory{days: seed.Sample(time.Now().UTC(), 1)[:1]}, OnDemand())
	name := wait(t, w).Reports[0].Engine
	if n := testing.AllocsPerRun(100, func() { w.Weight(name) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestCloseEndsAFirstReadThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, began := startOn(t, &memory{hangs: true}), time.Now()
		time.AfterFunc(time.Second, w.Close)
		if _, err := w.Wait(t.Context()); !errors.Is(err, ErrClosed) || time.Since(began) != time.Second || w.Weight("e") != 1 {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}

func TestNewEngineShowsWithTheNextRefresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		w := startOn(t, m)
		time.Sleep(time.Minute + time.Second)
		m.addEngine("zebra")
		time.Sleep(defaultInterval)
		if _, known := w.Snapshot().Engine("zebra"); !known {
			t.Error("the engine is unknown")
		}
	})
}

func TestSlowScansAreRare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		m.days, m.scanTakes = nil, 2*time.Second
		w := startOn(t, m)
		wait(t, w)
		m.addEngine("zebra")
		time.Sleep(10 * time.Minute)
		w.Close()
		if _, known := w.Snapshot().Engine("zebra"); !known || m.scans > 14 || m.pings < 120 {
			t.Errorf("known: %v, after %d scans and %d refreshes", known, m.scans, m.pings)
		}
	})
}

func TestReplicaPausesWhileIdleAndReadsWhileWoken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		m.days = nil
		w := startOn(t, m, InEveryReplica())
		reads := func(during time.Duration, each func()) (n int) {
			m.do(func() { m.pings = 0 })
			for range during / time.Second {
				each()
				time.Sleep(time.Second)
			}
			synctest.Wait()
			m.do(func() { n = m.pings })
			return n
		}
		if n := reads(time.Hour, func() {}); n > 20 {
			t.Errorf("%d reads in an idle hour", n)
		}
		if time.Sleep(time.Minute); time.Since(wait(t, w).Time) > 0 {
			t.Error("Wait gave an old snapshot")
		}
		if n := reads(time.Minute, w.Wake); n != 12 {
			t.Errorf("%d reads in a minute of searches", n)
		}
		m.addEngine("zebra")
		if n := reads(time.Minute, func() { m.do(func() { m.days[0].Queries++ }) }); n != 12 {
			t.Errorf("%d reads in a minute of a peer's searches", n)
		}
	})
}

func TestNamedEnginesNeedNoScan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		w := startOn(t, m, WithEngines("web", "zebra"))
		wait(t, w)
		m.addEngine("zebra")
		time.Sleep(defaultInterval + time.Second)
		w.Close()
		if reports := w.Snapshot().Reports; len(reports) != 2 || m.scans > 0 {
			t.Errorf("%d reports after %d scans", len(reports), m.scans)
		}
	})
}

func TestOnDemandReadsOnceForCallersAndLeavesNothingRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		w := newWatcher(m, []Option{OnDemand()}).start() // synctest fails if a goroutine remains
		for visit := range 3 {
			time.Sleep(time.Minute)
			var visitors sync.WaitGroup
			for range 10 {
				visitors.Go(func() {
					if s, err := w.Wait(t.Context()); err != nil || time.Since(s.Time) > 0 {
						t.Errorf("got an old snapshot, or %v", err)
					}
				})
			}
			if visitors.Wait(); m.pings != visit+1 {
				t.Fatalf("%d reads for %d visits", m.pings, visit+1)
			}
		}
	})
}

func TestListenersThatBlockPanicOrCloseHarmNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		var heard []string
		var w *Watcher
		begun := make(chan struct{})
		w = startOn(t, m,
			OnChange(func(Change) { <-t.Context().Done() }),
			OnChange(func(c Change) {
				m.do(func() { heard = append(heard, fmt.Sprint(c.Engine, " ", c.Kind)) })
				panic("oops")
			}),
			OnChange(func(Change) {
				<-begun
				time.Sleep(time.Minute + time.Second)
				w.Close()
			}))
		close(begun)
		time.Sleep(2 * time.Minute)
		m.do(func() {
			if want := []string{"news degraded", "wiki degraded"}; !slices.Equal(heard, want) || m.pings != 13 {
				t.Errorf("heard %q in %d refreshes, want %q in 13", heard, m.pings, want)
			}
		})
	})
}

func TestBadOptionsPanicWithTheCause(t *testing.T) {
	for want, opt := range map[string]Option{
		"option is nil":   nil,
		"interval":        WithInterval(0),
		"name is empty":   WithEngines(""),
		"function is nil": OnChange(nil),
		"logger":          WithLogger(nil),
		"webhook's URL":   WithWebhook("hooks.example.com/secret"),
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) || strings.Contains(got, "secret") {
					t.Errorf("got %q, want %q", got, want)
				}
			}()
			newWatcher(new(memory), []Option{opt}).Close()
		}()
	}
}
