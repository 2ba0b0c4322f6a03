//go:build linux

package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/overload"
	"github.com/otelsearch/otelsearch/retry"
)

type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}

// BenchmarkHealthy times one call through each protection, with no overload. The
// context can be cancelled, as a server's can, which makes deriving from it dearer.
func BenchmarkHealthy(b *testing.B) {
	guard, err := overload.New()
	if err != nil {
		b.Fatal(err)
	}
	defer guard.Close()
	nothing := engine.Func(func(context.Context, int) (int, error) { return 0, nil })
	wrapped := overload.Wrap(guard, "nothing", nothing)

	search := func(e engine.Engine[int, int]) func(*testing.B) {
		return func(b *testing.B) {
			for ctx := b.Context(); b.Loop(); {
				if _, err := e.Search(ctx, 0); err != nil {
					b.Fatal(err)
				}
			}
		}
	}
	serve := func(e engine.Engine[int, int]) func(*testing.B) {
		return func(b *testing.B) {
			h := guard.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = e.Search(r.Context(), 0)
				w.WriteHeader(http.StatusOK)
			}))
			w, r := discard{http.Header{}}, httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/", nil)
			for b.Loop() {
				h.ServeHTTP(w, r)
			}
			if len(w.header) > 0 {
				b.Fatal("a request was refused")
			}
		}
	}
	permit := func(newLimiter func() (acquire, error)) func(*testing.B) {
		return func(b *testing.B) {
			acquire, err := newLimiter()
			if err != nil {
				b.Fatal(err)
			}
			for ctx := b.Context(); b.Loop(); {
				acquire(ctx)(true)
			}
		}
	}
	b.Run("Wrap", search(wrapped))
	b.Run("Wrap+Done", search(overload.Wrap(guard, "waits", engine.Func(func(ctx context.Context, _ int) (int, error) {
		ctx.Done() // as an engine that does I/O will
		return 0, nil
	}))))
	b.Run("Handler", serve(nothing))
	b.Run("Handler+Wrap", serve(wrapped))
	b.Run("retry", search(retry.Wrap(nothing)))
	b.Run("failsafe-go", permit(failsafe))
	b.Run("go-concurrency-limits", permit(concurrencyLimits))
	b.Run("go-zero", permit(goZero))
	// A stream's context ends with its caller's, so each call has a caller of its own.
	b.Run("Wrap+Done+Stream", func(b *testing.B) {
		e := overload.Wrap(guard, "streams", engine.Func(func(ctx context.Context, _ int) (<-chan struct{}, error) {
			return ctx.Done(), nil
		}))
		for b.Loop() {
			ctx, cancel := context.WithCancel(context.Background())
			if _, err := e.Search(ctx, 0); err != nil {
				b.Fatal(err)
			}
			cancel()
		}
	})
}
