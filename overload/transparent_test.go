package overload_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/overload"
)

// newGuard returns a real Guard that a busy machine cannot make refuse anything.
func newGuard(t *testing.T, change func(*overload.Settings)) *overload.Guard {
	t.Helper()
	g, err := overload.New(overload.WithSettings(func(s *overload.Settings) {
		s.Search.QueueDelay, s.Search.Memory, s.Request.CPU, s.Call.CPU = time.Hour, 1, time.Hour, time.Hour
	}), overload.WithSettings(change))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { g.Close() })
	return g
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened:", what)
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
	e := overload.Wrap(newGuard(t, nil), "e", engine.Func(func(ctx context.Context, url string) (*http.Response, error) { //nolint:bodyclose // closed below
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		return server.Client().Do(req)
	}))
	resp, err := e.Search(t.Context(), server.URL)
	runtime.GC()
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
	g, gaveUp := newGuard(t, nil), errors.New("gave up")
	ctx, cancel := context.WithCancelCause(t.Context())
	done, _ := overload.Wrap(g, "e", watcher).Search(ctx, 0)
	type cursor struct{ ctx context.Context }
	rows, _ := overload.Wrap(g, "e", engine.Func(func(ctx context.Context, _ int) (*cursor, error) {
		return &cursor{ctx}, nil
	})).Search(ctx, 0)
	for range 3 {
		runtime.GC()
	}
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
	g := newGuard(t, nil)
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

func TestDroppedLazyResultLeavesNothingInTheCallersContext(t *testing.T) {
	type key struct{}
	value := new([64]byte)
	ref := weak.Make(value)
	_, _ = overload.Wrap(newGuard(t, nil), "e", watcher).Search(context.WithValue(t.Context(), key{}, value), 0)
	eventually(t, "the call's context is collected", func() bool { runtime.GC(); return ref.Value() == nil })
}

func TestAbsurdByteCountsHideNoHoarder(t *testing.T) {
	g := newGuard(t, func(s *overload.Settings) { s.Duress.Memory, s.Call.Bytes = 1e-9, 1<<20 })
	for _, counts := range [][]int64{{math.MaxInt64, math.MaxInt64}, {math.MinInt64, 1 << 20}} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		_, err := overload.Wrap(g, "e", engine.Func(func(ctx context.Context, _ int) (io.Reader, error) {
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			for _, n := range counts {
				overload.AddBytes(ctx, n)
			}
			<-child.Done()
			return nil, child.Err()
		})).Search(ctx, 0)
		if cancel(); !errors.Is(err, engine.ErrShed) {
			t.Errorf("%v: got %v", counts, err)
		}
	}
	g.Close()
	w := httptest.NewRecorder()
	if g.StatsHandler().ServeHTTP(w, nil); !strings.Contains(w.Body.String(), `"memory":false`) {
		t.Errorf("a closed guard is under duress: %s", w.Body)
	}
}

func TestNilGuardPassesEverything(t *testing.T) {
	var g *overload.Guard
	w := httptest.NewRecorder()
	g.Handler(http.NotFoundHandler()).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	if done, err := overload.Wrap(g, "e", watcher).Search(t.Context(), 0); done != t.Context().Done() || err != nil || w.Code != http.StatusNotFound {
		t.Errorf("got %d and %v", w.Code, err)
	}
}

func TestUpdateAndCloseRaceWithCalls(t *testing.T) {
	g := newGuard(t, nil)
	e := overload.Wrap(g, "e", watcher)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for i := range 300 {
				_ = g.Update(func(s *overload.Settings) { s.Mode = overload.Mode(i % 3) })
				if _, err := e.Search(t.Context(), 0); err != nil {
					t.Error(err)
				}
			}
			if err := g.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	if wg.Wait(); g.Settings().Mode != overload.Disabled {
		t.Errorf("the mode is %v after Close", g.Settings().Mode)
	}
}

// transcript returns all that a client sees of one exchange with h.
func transcript(t *testing.T, h http.Handler, http2 bool) string {
	server := httptest.NewUnstartedServer(h)
	server.EnableHTTP2 = http2
	server.StartTLS()
	defer server.Close()
	var seen strings.Builder
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(code int, h textproto.MIMEHeader) error {
		fmt.Fprintln(&seen, code, h)
		return nil
	}})
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL, io.MultiReader(strings.NewReader("a query")))
	req.Trailer = http.Header{"Sum": {"7"}}
	resp, err := server.Client().Do(req)
	if err != nil {
		return "no answer"
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	resp.Header.Del("Date")
	fmt.Fprintln(&seen, resp.Proto, resp.Status, resp.Header, string(body), err, resp.Trailer)
	return seen.String()
}

func TestHealthyExchangeIsUnchanged(t *testing.T) {
	g := newGuard(t, nil)
	for name, h := range map[string]http.HandlerFunc{
		"nothing": func(http.ResponseWriter, *http.Request) {},
		"a panic": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"hints and trailers": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Trailer", "Sum")
			w.WriteHeader(http.StatusEarlyHints)
			body, _ := io.ReadAll(r.Body)
			w.WriteHeader(http.StatusAccepted)
			_, _ = w.Write(body)
			w.Header().Set("Sum", r.Trailer.Get("Sum"))
		},
		"a controller": func(w http.ResponseWriter, r *http.Request) {
			c := http.NewResponseController(w)
			fmt.Fprint(w, c.EnableFullDuplex(), c.SetReadDeadline(time.Time{}), c.Flush())
			_, _ = io.Copy(w, r.Body)
		},
		"a file": func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "hits.json", time.Time{}, strings.NewReader("[]"))
		},
		"a limit of its own": func(w http.ResponseWriter, r *http.Request) {
			_, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 3))
			w.Header().Set("Connection", "close") // which net/http adds only through its own writer
			http.Error(w, fmt.Sprint(err), http.StatusRequestEntityTooLarge)
		},
		"CloseNotify": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, w.(interface{ CloseNotify() <-chan bool }).CloseNotify() != nil)
		},
	} {
		for _, http2 := range []bool{false, true} {
			if got, want := transcript(t, g.Handler(h), http2), transcript(t, h, http2); got != want {
				t.Errorf("%s: got\n%swant\n%s", name, got, want)
			}
		}
	}
}

func TestClientThatLeavesFreesItsBytes(t *testing.T) {
	g := newGuard(t, func(s *overload.Settings) { s.Search.InFlightBytes = 10 })
	reading, left := make(chan struct{}), make(chan struct{})
	guarded := g.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if _, _ = io.ReadFull(r.Body, make([]byte, 10)); r.ContentLength < 0 {
			close(reading)
			_, _ = io.ReadAll(r.Body)
		}
	}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(left)
		guarded.ServeHTTP(w, r)
	}))
	defer server.Close()
	status := func() int {
		w := httptest.NewRecorder()
		guarded.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader("q")))
		return w.Code
	}
	body, upload := io.Pipe()
	go func() {
		_, _ = io.WriteString(upload, "0123456789")
		if <-reading; status() != http.StatusTooManyRequests {
			t.Error("the upload was not counted")
		}
		upload.CloseWithError(io.ErrUnexpectedEOF)
	}()
	if resp, err := server.Client().Post(server.URL, "", body); err == nil {
		resp.Body.Close()
	}
	if <-left; status() != http.StatusOK {
		t.Error("the upload is still counted")
	}
}
