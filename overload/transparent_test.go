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
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/overload"
)

// newGuard returns a real Guard that a busy machine cannot make refuse anything.
func newGuard(t *testing.T, changes ...func(*overload.Settings)) *overload.Guard {
	t.Helper()
	g, err := overload.New(overload.WithSettings(func(s *overload.Settings) {
		s.Search.QueueDelay, s.Search.Memory, s.Request.CPU, s.Call.CPU = time.Hour, 1, time.Hour, time.Hour
		for _, change := range changes {
			change(s)
		}
	}))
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
	g := newGuard(t)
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
	fmt.Fprintln(&seen, resp.Proto, resp.Status, resp.Close, resp.Header, string(body), err, resp.Trailer)
	return seen.String()
}

func TestHealthyExchangeIsUnchanged(t *testing.T) {
	g := newGuard(t)
	var wg sync.WaitGroup
	defer wg.Wait()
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
		"a limit that is kept": func(w http.ResponseWriter, r *http.Request) {
			_, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 7))
			http.Error(w, fmt.Sprint(err), http.StatusBadRequest)
		},
		"half of the body": func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.ReadFull(r.Body, make([]byte, 3))
			w.WriteHeader(http.StatusBadRequest)
		},
		"CloseNotify": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, w.(interface{ CloseNotify() <-chan bool }).CloseNotify() != nil)
		},
	} {
		for _, http2 := range []bool{false, true} {
			wg.Go(func() { // a server that has closed a connection lingers for a while
				if got, want := transcript(t, g.Handler(h), http2), transcript(t, h, http2); got != want {
					t.Errorf("%s: got\n%swant\n%s", name, got, want)
				}
			})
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
