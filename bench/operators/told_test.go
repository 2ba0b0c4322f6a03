package operators

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/kit"
)

// BenchmarkToldOutage runs three replicas with one webhook, each calling every engine
// once a second through the gate. All engines fail for 45 s. One replica restarts during
// the outage, and every replica during the recovery. Each case takes about three minutes.
func BenchmarkToldOutage(b *testing.B) {
	for _, engines := range []int{1, 60} {
		b.Run(fmt.Sprint(engines, " engines"), func(b *testing.B) {
			for b.Loop() {
				tellOutage(b, engines)
			}
		})
	}
}

func tellOutage(b *testing.B, engines int) {
	var mu sync.Mutex
	var posts []string
	var first time.Time
	chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var post struct{ Text string }
		_ = json.NewDecoder(r.Body).Decode(&post) // a wrong body names no engine, which fails below
		mu.Lock()
		defer mu.Unlock()
		if posts = append(posts, post.Text); first.IsZero() {
			first = time.Now()
		}
	}))
	defer chat.Close()
	named := func() int {
		mu.Lock()
		defer mu.Unlock()
		return strings.Count(strings.Join(posts, ""), "`engine-")
	}

	var down atomic.Bool
	config := kit.Config{URL: valkeytest.Start(b).Addr, Webhook: chat.URL, Logger: slog.New(slog.DiscardHandler)}
	var stops [3]func()
	restart := func(i int) {
		if stops[i] != nil {
			stops[i]()
		}
		stops[i] = startReplica(b, config, engines, &down)
		time.Sleep(1700 * time.Millisecond) // replicas' timers are not in step
	}
	for i := range stops {
		restart(i)
		defer func() { stops[i]() }()
	}
	time.Sleep(20 * time.Second)
	began := time.Now()
	down.Store(true)
	time.AfterFunc(45*time.Second, func() { down.Store(false) })
	time.Sleep(30 * time.Second)
	restart(0)
	time.Sleep(40 * time.Second)
	for i := range stops {
		restart(i)
	}
	for named() < 2*engines && time.Since(began) < 6*time.Minute {
		time.Sleep(time.Second)
	}
	time.Sleep(15 * time.Second) // for any post too many

	if n := named(); n != 2*engines {
		b.Errorf("the posts name an engine %d times, want %d", n, 2*engines)
	}
	mu.Lock()
	defer mu.Unlock()
	for _, post := range posts {
		b.Logf("%.250s", post)
	}
	b.ReportMetric(first.Sub(began).Seconds(), "s-to-first-post")
	b.ReportMetric(float64(len(posts)), "posts")
}

func startReplica(b *testing.B, config kit.Config, engines int, down *atomic.Bool) (stop func()) {
	k, err := kit.Open(config)
	if err != nil {
		b.Fatal(err)
	}
	search := engine.Func(func(context.Context, string) (engine.Outcome, error) {
		if down.Load() {
			return engine.Outcome{}, engine.WithReason(errors.New("no route"), engine.ReasonNetwork)
		}
		return engine.Outcome{Results: 10}, nil
	})
	ctx, cancel := context.WithCancel(b.Context())
	var users sync.WaitGroup
	for i := range engines {
		e, err := kit.Wrap(k, fmt.Sprint("engine-", i), search, func(_ string, o engine.Outcome) engine.Outcome { return o })
		if err != nil {
			b.Fatal(err)
		}
		users.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Second) {
				_, _ = e.Search(b.Context(), "")
			}
		})
	}
	return func() {
		cancel()
		users.Wait()
		if err := k.Close(b.Context()); err != nil {
			b.Error(err)
		}
	}
}
