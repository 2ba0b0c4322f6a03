package watch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// A channel is a chat channel, which keeps what is posted to it.
type channel struct {
	mu    sync.Mutex
	posts []string
	times []time.Time
}

func (c *channel) Post(_ context.Context, text string) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.posts, c.times = append(c.posts, text), append(c.times, time.Now())
	return 0
}

func (c *channel) read() ([]string, []time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.posts, c.times
}

// want checks how each post begins.
func (c *channel) want(t *testing.T, beginnings ...string) {
	t.Helper()
	if posts, _ := c.read(); !slices.EqualFunc(posts, beginnings, strings.HasPrefix) {
		t.Fatalf("posted %q, want %q", posts, beginnings)
	}
}

// A fleet is engines whose calls go straight into memory, and a Valkey for what was told.
type fleet struct {
	*memory
	t      *testing.T
	valkey *miniredis.Miniredis
	chat   channel
	down   []bool  // by engine
	flaky  float64 // the share of calls that fail at other times
}

// newFleet has an engine for each rate, in calls a second, with five minutes of history.
func newFleet(t *testing.T, rates ...float64) *fleet { return newFlakyFleet(t, 0, rates...) }

func newFlakyFleet(t *testing.T, flaky float64, rates ...float64) *fleet {
	time.Sleep(12 * time.Hour)
	client, valkey := traffic.VirtualValkey(t)
	reader, err := stats.NewReader(stats.WithClient(client))
	if err != nil {
		t.Fatal(err)
	}
	f := &fleet{memory: &memory{Reader: reader}, t: t, valkey: valkey, down: make([]bool, len(rates)), flaky: flaky}
	for i := range rates {
		f.addEngine(fmt.Sprintf("e%02d", i))
		f.days[i].Queries, f.days[i].Detail = 0, new(stats.Detail)
	}
	go func() {
		rng := rand.New(rand.NewPCG(1, 1))
		for tick := time.Tick(time.Second); t.Context().Err() == nil; {
			select {
			case <-tick:
			case <-t.Context().Done():
			}
			f.do(func() {
				for i, rate := range rates {
					for range int(rate + rng.Float64()) {
						call(&f.days[i], f.down[i] || f.flaky > 0 && rng.Float64() < f.flaky)
					}
				}
			})
		}
	}()
	time.Sleep(5*time.Minute + 20500*time.Millisecond)
	return f
}

func call(day *stats.Day, fails bool) {
	var c stats.Counts
	if day.Queries++; fails {
		c.ByStatus[engine.StatusError], c.ByReason[engine.ReasonNetwork] = 1, 1
		day.Errors++
	} else {
		c.ByStatus[engine.StatusOK], c.Results = 1, 10
		day.ResultsReturned += 10
	}
	d := day.Detail
	d.Hours, d.Minutes = slices.Clone(d.Hours), slices.Clone(d.Minutes) // readers hold the old ones
	addAt(d, time.Now().UTC(), &c, true)
}

// outage makes every call fail from now, for that long.
func (f *fleet) outage(lasts time.Duration) {
	for i := range f.down {
		f.outageOf(i, lasts)
	}
}

func (f *fleet) outageOf(engine int, lasts time.Duration) {
	f.do(func() { f.down[engine] = true })
	time.AfterFunc(lasts, func() { f.do(func() { f.down[engine] = false }) })
}

func (f *fleet) watcher(hook postFunc) *Watcher {
	w := unstarted(f.t, f.memory, InEveryReplica())
	w.announce("https://chat.test/secret", hook)
	return w.start()
}

func TestIncidentGivesOnePostAndItsEndAnotherThroughRestarts(t *testing.T) {
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			f, rng := newFleet(t, 3), rand.New(rand.NewPCG(seed, 1))
			watchers := make([]*Watcher, 1+seed%4)
			for i := range watchers {
				watchers[i] = f.watcher(f.chat.Post)
			}
			time.Sleep(time.Duration(1+rng.IntN(60)) * time.Second)
			began := time.Now()
			f.outage(time.Duration(60+rng.IntN(120)) * time.Second)
			for time.Since(began) < 5*time.Minute {
				time.Sleep(time.Duration(rng.IntN(25_000)) * time.Millisecond)
				i := rng.IntN(len(watchers))
				watchers[i].Close()
				watchers[i] = f.watcher(f.chat.Post)
			}
			time.Sleep(time.Minute)
			f.chat.want(t, "`e00` is degraded.", "`e00` has recovered.")
			if _, times := f.chat.read(); times[0].Sub(began) > 15*time.Second {
				t.Errorf("seed %d: told after %v", seed, times[0].Sub(began))
			}
			if dump := f.valkey.Dump(); !strings.Contains(dump, "engine_stats_told:") || strings.Contains(dump, "secret") {
				t.Errorf("Valkey holds %s", dump)
			}
		})
	}
}

func TestPeerTakesOverFromASenderThatDiesOrCannotPost(t *testing.T) {
	for name, within := range map[string]time.Duration{"dies": takeover + 2*defaultInterval, "fails": 2 * defaultInterval} {
		synctest.Test(t, func(t *testing.T) {
			f, tried := newFleet(t, 3), make(chan time.Time, 1)
			f.watcher(func(context.Context, string) time.Duration {
				if offer(tried, time.Now()); name == "dies" {
					<-t.Context().Done()
				}
				return time.Second
			})
			f.outage(time.Minute)
			began := <-tried
			f.watcher(f.chat.Post)
			f.watcher(f.chat.Post)
			time.Sleep(4 * time.Minute)
			f.chat.want(t, "`e00` is degraded.", "`e00` has recovered.")
			if _, times := f.chat.read(); times[0].Sub(began) > within {
				t.Errorf("when the sender %s, a peer posts after %v", name, times[0].Sub(began))
			}
		})
	}
}

func TestPeerTakesOverADigestAsSoon(t *testing.T) {
	for name, within := range map[string]time.Duration{"dies": takeover + 2*defaultInterval, "fails": 2 * defaultInterval} {
		synctest.Test(t, func(t *testing.T) {
			f, tried := newFleet(t, 3, 3, 3, 3, 3), make(chan time.Time, 1)
			f.watcher(func(ctx context.Context, text string) time.Duration {
				if !strings.Contains(text, "have recovered") {
					return f.chat.Post(ctx, text)
				}
				if offer(tried, time.Now()); name == "dies" {
					<-t.Context().Done()
				}
				return time.Second
			})
			f.outage(time.Minute)
			<-tried
			f.watcher(f.chat.Post)
			time.Sleep(within)
			f.chat.want(t, "5 engines are degraded", "5 engines have recovered")
		})
	}
}

// The outbox is paced within a transaction, which must end in time for a fleet of any size.
func BenchmarkPacingAnOutageOfTenThousandEngines(b *testing.B) {
	outbox := alarms{}
	for i := range 10_000 {
		outbox.enqueue(fmt.Sprint(i), Change{Kind: Degraded, Incident: new(quality.Incident)})
	}
	for b.Loop() {
		outbox.nextPost(noon, noon)
	}
}

func TestPostsWaitInOrderForAWebhookThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 3)
		w := f.watcher(func(context.Context, string) time.Duration { return time.Minute })
		f.outage(time.Minute)
		time.Sleep(4 * time.Minute)
		w.Close()
		f.watcher(f.chat.Post)
		time.Sleep(time.Second)
		f.chat.want(t, "`e00` is degraded.", "`e00` has recovered.")
	})
}

func TestRecordThatIsLostOrDamagedIsRestored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 3)
		w := f.watcher(f.chat.Post)
		f.outage(2 * time.Minute)
		time.Sleep(30 * time.Second)
		for _, harm := range []func(){f.valkey.FlushAll, func() { f.valkey.HSet(f.valkey.Keys()[0], recordField, `{"alarms":[`) }} {
			harm()
			time.Sleep(2 * defaultInterval)
			w.Close()
			w = f.watcher(f.chat.Post)
			time.Sleep(time.Second)
		}
		time.Sleep(4 * time.Minute)
		f.chat.want(t, "`e00` is degraded.", "`e00` has recovered.")
	})
}

func TestEachWatcherTellsThatValkeyIsDownAndOneThatItIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 3)
		f.watcher(f.chat.Post)
		time.Sleep(time.Second)
		f.watcher(f.chat.Post)
		for _, failure := range []string{"LOADING", ""} {
			time.Sleep(time.Second)
			f.do(func() { f.hangs = failure != "" })
			f.valkey.SetError(failure)
			time.Sleep(2 * time.Minute)
		}
		f.chat.want(t, "The stats have stopped. Valkey could not", "The stats have stopped.", "The stats have resumed.")
	})
}

func TestIncidentAfterAnUnseenRecoveryIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 3)
		for range 2 {
			w := f.watcher(f.chat.Post)
			f.outage(time.Minute)
			time.Sleep(30 * time.Second)
			w.Close()
			time.Sleep(20 * time.Minute)
			f.outage(time.Minute) // so that the next Watcher never sees the engine well
			time.Sleep(20 * time.Second)
		}
		f.chat.want(t, "`e00` is degraded.", "`e00` is degraded.")
	})
}

func TestOutageOfSixtyEnginesGivesAHandfulOfPosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rates := make([]float64, 60)
		for i := range rates {
			rates[i] = 6 / float64(1+i) // so that the quietest takes a minute to be found
		}
		f := newFleet(t, rates...)
		for range 3 {
			f.watcher(f.chat.Post)
			time.Sleep(1700 * time.Millisecond)
		}
		f.outage(3 * time.Minute)
		time.Sleep(9 * time.Minute)
		posts, _ := f.chat.read()
		t.Logf("%d posts:\n%s", len(posts), strings.Join(posts, "\n"))
		if len(posts) > 7 {
			t.Error("want at most 7")
		}
		for i := range rates {
			var recovered []bool // of each line that names the engine
			for line := range strings.Lines(strings.Join(posts, "\n")) {
				if strings.Contains(line, fmt.Sprintf("`e%02d`", i)) {
					recovered = append(recovered, strings.Contains(line, " recovered"))
				}
			}
			if !slices.Equal(recovered, []bool{false, true}) {
				t.Errorf("engine %d is not told once as degraded and then once as recovered: %v", i, recovered)
			}
		}
	})
}

func TestOutageDoesNotWaitBehindEarlierPosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 3, 3, 3, 3, 3, 3)
		f.watcher(f.chat.Post)
		for i := range f.down {
			f.outageOf(i, 40*time.Second)
			time.Sleep(20 * time.Second)
			if posts, _ := f.chat.read(); !strings.Contains(strings.Join(posts, "\n"), fmt.Sprintf("`e%02d` is degraded", i)) {
				t.Errorf("outage %d is not told within 20 s", i)
			}
			time.Sleep(5 * time.Second)
		}
	})
}

func TestNewOutageIsToldSoonAfterManyQuickPosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, slices.Repeat([]float64{3}, 9)...)
		f.watcher(f.chat.Post)
		for i := range f.down {
			f.outageOf(i, 5*time.Minute)
			time.AfterFunc(20*time.Second, func() {
				if posts, _ := f.chat.read(); !strings.Contains(strings.Join(posts, "\n"), fmt.Sprintf("`e%02d`", i)) {
					t.Errorf("outage %d is not told within 20 s", i)
				}
			})
			time.Sleep(10 * time.Second)
		}
		time.Sleep(time.Minute)
	})
}

func TestOutageSoonAfterAWideOneIsToldSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, slices.Repeat([]float64{3}, 21)...)
		f.watcher(f.chat.Post)
		for i := range 20 {
			f.outageOf(i, 5*time.Minute)
		}
		time.Sleep(105 * time.Second)
		f.outageOf(20, time.Minute)
		time.Sleep(20 * time.Second)
		f.chat.want(t, "20 engines are degraded", "`e20` is degraded.")
	})
}

func TestAllClearNamesTheStartThatWasToldThoughTheStatsWereLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 3)
		f.watcher(f.chat.Post)
		time.Sleep(40 * time.Second)
		start := time.Now().UTC().Format("15:04 MST")
		f.outage(4 * time.Minute)
		time.Sleep(2 * time.Minute)
		f.do(func() { f.days[0].Totals, f.days[0].Detail = stats.Totals{}, new(stats.Detail) })
		f.valkey.FlushAll()
		time.Sleep(6 * time.Minute)
		f.chat.want(t, "`e00` is degraded.", "`e00` has recovered.")
		if posts, _ := f.chat.read(); !strings.Contains(posts[0], "since "+start) || !strings.Contains(posts[1], "from "+start) {
			t.Errorf("the outage began at %s, but the posts are %q", start, posts)
		}
	})
}

func TestOutageAmongEverydayFailuresGivesTwoPosts(t *testing.T) {
	for n := range 10 {
		synctest.Test(t, func(t *testing.T) {
			f := newFlakyFleet(t, 0.15, 1+float64(n)/2)
			f.watcher(f.chat.Post)
			time.Sleep(time.Duration(5+n*7%60) * time.Second)
			f.outage(time.Duration(30+n*11%90) * time.Second)
			time.Sleep(15 * time.Minute)
			f.chat.want(t, "`e00` is degraded.", "`e00` has recovered.")
		})
	}
}

func TestQuotaIsToldOnceAPeriodAndAnOperatorsSuspensionNever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 3, 3)
		for period := range 2 {
			quota := stats.Quota{Period: "day", Limit: 1000, Left: 90, RunsOut: time.Now().Add(time.Minute), Resets: time.Now().AddDate(0, 0, 1+period)}
			f.do(func() {
				f.gates = []stats.Gate{
					{Engine: "e00", Quotas: []stats.Quota{quota}},
					{Engine: "e01", Suspension: &stats.Suspension{Since: time.Now(), Operator: true}},
				}
			})
			for range 2 {
				f.watcher(f.chat.Post)
				time.Sleep(time.Minute)
			}
		}
		f.chat.want(t, "`e00` is about to run out of quota.", "`e00` is about to run out of quota.")
	})
}
