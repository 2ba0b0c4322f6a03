package fallback_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fallback"
	"github.com/otelsearch/otelsearch/internal/testkit/mock"
)

type stream struct {
	ctx    context.Context
	closed *atomic.Int32
}

func (s *stream) Close() error { s.closed.Add(1); return nil }

func streaming(latency time.Duration, closed *atomic.Int32, err error) engine.Engine[int, *stream] {
	return engine.Func(func(ctx context.Context, _ int) (*stream, error) {
		time.Sleep(latency)
		return &stream{ctx, closed}, err
	})
}

func TestWinnerLastsAsLongAsItsCallerAndLosersAreClosed(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		var failed, late, winner atomic.Int32
		chain := must(fallback.New([]engine.Engine[int, *stream]{
			streaming(0, &failed, io.EOF), engine.Func(func(context.Context, int) (*stream, error) { return nil, io.EOF }),
			streaming(5*time.Second, &late, nil), streaming(0, &winner, nil),
		}))
		ctx, cancel := context.WithCancel(t.Context())
		s := must(chain.Search(ctx, 0))
		time.Sleep(time.Hour)
		if runtime.GC(); s.ctx.Err() != nil || failed.Load() != 1 || late.Load() != 1 || winner.Load() != 0 {
			t.Errorf("the winner's context has %v; closes: %d, %d and %d", s.ctx.Err(), failed.Load(), late.Load(), winner.Load())
		}
		cancel()
		if synctest.Wait(); !errors.Is(s.ctx.Err(), context.Canceled) {
			t.Errorf("after the caller's, the winner's context has %v", s.ctx.Err())
		}
	})
}

// A hurriedGate refuses every call that has more than a second.
type hurriedGate struct{}

func (g hurriedGate) Admit(ctx context.Context, _ string) (engine.Permit, error) {
	if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > time.Second {
		return nil, engine.ErrRefused
	}
	return g, nil
}

func (hurriedGate) Done(engine.Verdict, time.Duration) {}

func TestOnlyTheGateSeesTheTimeoutOfAStream(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		wrapped := must(otelsearch.Wrap("a", streaming(0, nil, nil), func(int, *stream) engine.Outcome { return engine.Outcome{Results: 1} },
			append(mock.NewRig().Options, otelsearch.WithGate(hurriedGate{}))...))
		chain := must(fallback.New([]engine.Engine[int, *stream]{wrapped}, fallback.WithTimeout(time.Second)))
		if deadline, ok := must(chain.Search(t.Context(), 0)).ctx.Deadline(); ok {
			t.Errorf("the engine had %v", time.Until(deadline))
		}
	})
}

// A listened context counts the functions that wait for its end.
type listened struct {
	context.Context
	done      chan struct{}
	listeners atomic.Int32
}

func (c *listened) Done() <-chan struct{} { return c.done }

func (c *listened) AfterFunc(func()) func() bool {
	c.listeners.Add(1)
	return func() bool { c.listeners.Add(-1); return true }
}

func TestWinnersLeaveNothingOnAContextThatNeverEnds(t *testing.T) {
	chainOf := func(e engine.Engine[int, *stream]) engine.Engine[int, *stream] {
		return must(fallback.New([]engine.Engine[int, *stream]{e}))
	}
	chain := chainOf(streaming(0, nil, nil))
	for name, e := range map[string]engine.Engine[int, *stream]{"a chain": chain, "a chain in a chain": chainOf(chain)} {
		ctx := &listened{Context: context.Background(), done: make(chan struct{})}
		for range 100 {
			must(e.Search(ctx, 0))
		}
		for start := time.Now(); ctx.listeners.Load() > 0; time.Sleep(10 * ms) {
			if runtime.GC(); time.Since(start) > 20*time.Second {
				t.Fatalf("%d winners of %s are still linked to it", ctx.listeners.Load(), name)
			}
		}
	}
}

func TestRequestIsSentAgainOnlyIfItsBodyCanBe(t *testing.T) {
	more := make(chan struct{}, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Join(r.Header["Key"], "") != "good" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_ = http.NewResponseController(w).Flush()
		<-more // the body comes only once the search has returned
		_, _ = w.Write(body)
	}))
	defer server.Close()
	type httpEngine = engine.Engine[*http.Request, *http.Response]
	withKey := func(key string) httpEngine {
		return engine.Func(func(ctx context.Context, req *http.Request) (*http.Response, error) { //nolint:bodyclose // the chain or its caller does
			if req.Header.Add("Key", key); key == "spent" {
				return nil, engine.ErrRefused
			}
			resp, err := server.Client().Do(req.WithContext(ctx))
			if err != nil {
				return nil, err
			}
			return resp, engine.CheckResponse(resp)
		})
	}
	for _, c := range []struct {
		first string
		body  io.Reader
		want  string
	}{
		{"bad", strings.NewReader("otters"), "otters"},
		{"spent", io.MultiReader(strings.NewReader("otters")), "otters"},
		{"bad", io.MultiReader(strings.NewReader("otters")), "can be sent only once"},
	} {
		chain := must(fallback.New([]httpEngine{withKey(c.first), withKey("good")})) //nolint:bodyclose // this is no response
		resp, err := chain.Search(t.Context(), must(http.NewRequest(http.MethodPost, server.URL, c.body)))
		var got string
		if err != nil {
			got = err.Error()
		} else {
			more <- struct{}{}
			got = string(must(io.ReadAll(resp.Body)))
			resp.Body.Close()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("after a %s key, got %q, want %q", c.first, got, c.want)
		}
	}
}

func TestLoserOutlivesItsHandlerAndIsClosed(t *testing.T) {
	handled, closed := make(chan struct{}), make(chan string, 1)
	engines := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/quick" {
			_, _ = w.Write(query)
			return
		}
		<-handled
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		closed <- string(query)
	}))
	defer engines.Close()
	rig := mock.NewRig()
	at := func(name string) engine.Engine[*http.Request, *http.Response] {
		return must(otelsearch.Wrap(name, engine.Func(func(ctx context.Context, req *http.Request) (*http.Response, error) { //nolint:bodyclose // the chain or its caller does
			req.URL.Path = "/" + name
			return engines.Client().Do(req.WithContext(ctx))
		}), func(*http.Request, *http.Response) engine.Outcome { return engine.Outcome{Results: 1} }, rig.Options...))
	}
	chain := must(fallback.New([]engine.Engine[*http.Request, *http.Response]{at("slow"), at("quick")}, fallback.WithTimeout(6*time.Second))) //nolint:bodyclose // this is no response
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		context.AfterFunc(r.Context(), func() { close(handled) })
		resp := must(chain.Search(r.Context(), must(http.NewRequestWithContext(r.Context(), http.MethodPost, engines.URL, strings.NewReader("otters"))))) //nolint:bodyclose // the next line does
		defer resp.Body.Close()
		must(io.Copy(w, resp.Body))
	}))
	defer front.Close()

	resp := must(front.Client().Get(front.URL)) //nolint:bodyclose // the next line does
	defer resp.Body.Close()
	if won, lost := string(must(io.ReadAll(resp.Body))), <-closed; won != "otters" || lost != won || rig.Counters()["slow.ok"] != 1 {
		t.Errorf("the queries were %q and %q, and the counters are %v", won, lost, rig.Counters())
	}
}
