package overload_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/overload"
)

// These repeat cases of harm_test.go with a real server, the real collector and real sockets.

// status sends a request, and returns the status of its answer.
func status(t *testing.T, server *httptest.Server, path string) int {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+path, strings.NewReader("{}"))
	resp, err := server.Client().Do(req)
	if err != nil {
		t.Error(err)
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func metric(name string) int64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64())
}

func TestRealIndexAtTheMemoryLimitHarmsNobodyButHoarders(t *testing.T) {
	const mib, limit, forced = 1 << 20, 512 << 20, "/gc/cycles/forced:gc-cycles"
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(limit))
	for _, percent := range []int{75, 92, 101} {
		t.Run(strconv.Itoa(percent), func(t *testing.T) {
			runtime.GC()
			index := make([]byte, limit/100*percent) // Go counts it, though its pages are never touched
			defer runtime.KeepAlive(&index[0])
			runtime.GC()
			collections := metric(forced)

			g := newGuard(t, func(s *overload.Settings) {
				s.Search.Memory, s.Indexing.QueueDelay = 0.9, time.Hour
				s.Request.Elapsed = time.Millisecond // every request is old
			})
			hold := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				overload.AddBytes(r.Context(), 3*mib)
				time.Sleep(100 * time.Millisecond) // for more samples than duress takes
			})
			polling, news, polled := make(chan struct{}), make(chan struct{}), make(chan int)
			mux := http.NewServeMux()
			mux.Handle("/search", g.Handler(hold))
			mux.Handle("/bulk", g.Handler(hold, overload.ForIndexing()))
			mux.Handle("/poll", g.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { close(polling); <-news })))
			mux.Handle("/hoard", g.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				var held [][]byte
				for len(held) < 200 && r.Context().Err() == nil {
					held = append(held, make([]byte, mib))
					overload.AddBytes(r.Context(), mib)
				}
				<-r.Context().Done()
				runtime.KeepAlive(held)
			})))
			server := httptest.NewServer(mux)
			defer server.Close()

			go func() { polled <- status(t, server, "/poll") }()
			<-polling
			for _, path := range []string{"/search", "/bulk", "/search", "/bulk"} {
				if got := status(t, server, path); got != http.StatusOK {
					t.Errorf("%s got %d", path, got)
				}
			}
			if n := metric(forced) - collections; n > 0 {
				t.Errorf("%d collections were forced", n)
			}
			if got := status(t, server, "/hoard"); got != http.StatusTooManyRequests {
				t.Errorf("a hoarder got %d", got)
			}
			close(news)
			if got := <-polled; got != http.StatusOK {
				t.Errorf("a long poll got %d", got)
			}
		})
	}
}

func TestRealUploadsThatStallRefuseNoOtherWrite(t *testing.T) {
	g := newGuard(t, func(s *overload.Settings) { s.Indexing.QueueDelay = time.Hour })
	begun := make(chan struct{}, 3)
	server := httptest.NewServer(g.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = r.Body.Read(make([]byte, 1))
		begun <- struct{}{}
		_, _ = io.Copy(io.Discard, r.Body)
	}), overload.ForIndexing()))
	defer server.Close()
	for range 2 {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\nx", 100<<20)
		<-begun
	}
	if got := status(t, server, "/"); got != http.StatusOK {
		t.Errorf("another write got %d", got)
	}
}

// On one core, a caller that never blocks makes the probe late, as a flood does.
func TestRealSerialCallerIsNeverRefused(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	g := newGuard(t, func(s *overload.Settings) { s.Search.QueueDelay = 10 * time.Millisecond })
	busy := overload.Wrap(g, "e", engine.Func(func(context.Context, int) (int, error) {
		for start := time.Now(); time.Since(start) < time.Millisecond; {
			continue
		}
		return 0, nil
	}))
	for start := time.Now(); time.Since(start) < 2*time.Second; {
		if _, err := busy.Search(t.Context(), 0); err != nil {
			t.Fatalf("after %v: %v", time.Since(start), err)
		}
	}
}
