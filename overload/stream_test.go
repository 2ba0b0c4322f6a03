package overload_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/overload"
)

// outlives reports whether the context of a call with a result of type R outlives the call.
func outlives[R any](ctx context.Context, g *overload.Guard) bool {
	var kept context.Context
	_, _ = overload.Wrap(g, "e", engine.Func(func(ctx context.Context, _ int) (result R, _ error) {
		kept = ctx
		ctx.Done()
		return result, nil
	})).Search(ctx, 0)
	return kept.Err() == nil
}

type (
	closable struct{}
	tree     []tree
	message  struct{ Hidden func() }
)

func (*message) ProtoReflect() {}

func (*closable) Close(context.Context) {}

func TestOnlyAStreamKeepsItsContext(t *testing.T) {
	g := newGuard(t)
	for want, results := range map[bool]map[string]func(context.Context, *overload.Guard) bool{
		false: {
			"a response":     outlives[engine.Response],
			"an error field": outlives[struct{ Err error }],
			"decoded JSON":   outlives[[]map[string]any],
			"other interfaces": outlives[*struct {
				Meta any
				Name fmt.Stringer
				At   time.Time
			}],
			"a recursive type": outlives[tree],
			"a protobuf":       outlives[*struct{ Raw *message }],
			"a log value":      outlives[[]slog.Attr],
		},
		true: {
			"an HTTP response": outlives[*http.Response],
			"one in a field":   outlives[struct{ Raw *http.Response }],
			"a body":           outlives[*struct{ Body io.Reader }],
			"an iterator":      outlives[iter.Seq2[int, error]],
			"channels":         outlives[[]<-chan int],
			"rows":             outlives[*sql.Rows],
			"a gRPC stream": outlives[struct {
				Hits interface{ RecvMsg(any) error }
			}],
			"a cursor":  outlives[struct{ Hits interface{ Next() bool } }],
			"a decoder": outlives[struct{ Hits *json.Decoder }],
			"one further down": outlives[struct {
				Pages []struct{ Raw *http.Response }
			}],
			"a Close method": outlives[*closable],
			"one by value":   outlives[closable],
			"any":            outlives[any],
		},
	} {
		for name, outlives := range results {
			if got := outlives(t.Context(), g); got != want {
				t.Errorf("%s: the context outlives the call: %v", name, got)
			}
		}
	}
}

func TestResponseIsReadAfterTheCall(t *testing.T) {
	returned := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		<-returned
		_, _ = io.WriteString(w, "hits")
	}))
	defer server.Close()
	e := overload.Wrap(newGuard(t), "e", engine.Func(func(ctx context.Context, url string) (*http.Response, error) { //nolint:bodyclose // closed below
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		return server.Client().Do(req)
	}))
	resp, err := e.Search(t.Context(), server.URL)
	close(returned)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); string(body) != "hits" || err != nil {
		t.Errorf("read %q, %v", body, err)
	}
}

// watcher is an engine whose result is nothing but its context's channel.
var watcher = engine.Func(func(ctx context.Context, _ int) (<-chan struct{}, error) { return ctx.Done(), nil })

func TestLazyResultEndsWithTheCallersContext(t *testing.T) {
	g, gaveUp := newGuard(t), errors.New("gave up")
	ctx, cancel := context.WithCancelCause(t.Context())
	done, _ := overload.Wrap(g, "e", watcher).Search(ctx, 0)
	type cursor struct{ ctx context.Context }
	rows, _ := overload.Wrap(g, "e", engine.Func(func(ctx context.Context, _ int) (*cursor, error) {
		return &cursor{ctx}, nil
	})).Search(ctx, 0)
	select {
	case <-done:
		t.Error("the channel closed early")
	case <-rows.ctx.Done():
		t.Error("the cursor's context ended early")
	default:
	}
	cancel(gaveUp)
	<-done
	if <-rows.ctx.Done(); !errors.Is(context.Cause(rows.ctx), gaveUp) {
		t.Errorf("the cause is %v", context.Cause(rows.ctx))
	}
}

func TestLazyResultLastsAsLongAsItsRequest(t *testing.T) {
	g := newGuard(t)
	var done <-chan struct{}
	g.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		done, _ = overload.Wrap(g, "e", watcher).Search(r.Context(), 0)
		select {
		case <-done:
			t.Error("it ended with the call")
		default:
		}
	})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	<-done
}

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestStreamsUnderALongLivedContextTakeBoundedMemory(t *testing.T) {
	g := newGuard(t, func(s *overload.Settings) { s.Duress.Memory, s.Call.Bytes = 1e-9, 1 })
	ctx, cancel := context.WithCancel(t.Context())
	nested := overload.Wrap(g, "outer", overload.Wrap(g, "inner", watcher))
	first, _ := nested.Search(ctx, 0)
	bytes, goroutines := heap(), runtime.NumGoroutine()
	for range 20_000 {
		_, _ = nested.Search(ctx, 0)
	}
	last, _ := nested.Search(ctx, 0)
	if grown, more := heap()-bytes, runtime.NumGoroutine()-goroutines; grown > 3<<20 || more > 10 {
		t.Errorf("20,000 calls left %d bytes and %d goroutines", grown, more)
	}
	select {
	case <-first:
		t.Error("the first stream was ended")
	case <-last:
		t.Error("the last stream was ended")
	default:
	}

	hoarder := overload.Wrap(g, "e", engine.Func(func(ctx context.Context, _ int) (io.Reader, error) {
		overload.AddBytes(ctx, 1)
		<-ctx.Done()
		return nil, ctx.Err()
	}))
	another, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	if _, err := hoarder.Search(another, 0); !errors.Is(err, engine.ErrShed) {
		t.Errorf("a hoarder under another context ended with %v", err)
	}

	cancel()
	<-first
	<-last
}

func TestStreamsLeaveNothingOnceTheirCallersEnd(t *testing.T) {
	g := newGuard(t)
	nested := overload.Wrap(g, "outer", overload.Wrap(g, "inner", watcher))
	before := heap()
	for range 20_000 {
		ctx, cancel := context.WithCancel(context.Background())
		_, _ = nested.Search(ctx, 0)
		_, _ = nested.Search(context.WithoutCancel(ctx), 0)
		cancel()
		runtime.Gosched() // a goroutine's own memory is never freed, so let none pile up
	}
	eventually(t, "their memory is free", func() bool { return heap()-before < 1<<20 })
}

func TestGuardWorksInAUsersSynctestBubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := overload.Wrap(newGuard(t), "e", engine.Func(func(ctx context.Context, _ int) (<-chan struct{}, error) {
			time.Sleep(10 * time.Second)
			return ctx.Done(), ctx.Err()
		}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		done, err := slow.Search(ctx, 0)
		if runtime.GC(); err != nil {
			t.Fatal(err)
		}
		<-done
	})
}

func TestStreamsWorkInAUsersSynctestBubble(t *testing.T) {
	e := overload.Wrap(newGuard(t), "e", watcher)
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		for range 10 {
			_, _ = e.Search(ctx, 0)
		}
		done, err := e.Search(ctx, 0)
		if runtime.GC(); err != nil {
			t.Fatal(err)
		}
		<-done
	})
}
