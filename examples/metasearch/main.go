// Metasearch searches the documentation of Go's standard library with three
// engines, and shows otelsearch at work. The wiring to copy is in telemetry.go
// and engines.go.
//
// Usage:
//
//	go run ./examples/metasearch [-addr HOST:PORT] [-demo]
//
// It keeps its stats in the Valkey at VALKEY_URL, or else in memory. SIGINT or
// SIGTERM flushes them, and the exit code is 1 if any were lost. A search that
// fails gets status 502, or 429 if the guard cancelled an engine. See
// docs/example.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alicebob/miniredis/v2"
	"golang.org/x/sync/errgroup"

	"github.com/otelsearch/otelsearch/examples/metasearch/stdlib"
)

// stopTimeout is for running searches to end, and then again for the last flush.
const stopTimeout = searchTimeout + time.Second

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "listen on `HOST:PORT`")
	demo := flag.Bool("demo", false, "load simulated history, break an engine and send searches; ignores VALKEY_URL")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "metasearch: unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, *addr, *demo); err != nil {
		fmt.Fprintln(os.Stderr, "metasearch:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, addr string, demo bool) (err error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("%w; choose another address with -addr", err)
	}
	defer listener.Close()
	baseURL := "http://" + listener.Addr().String()

	valkeyURL, store := os.Getenv("VALKEY_URL"), "the Valkey at VALKEY_URL"
	if valkeyURL == "" || demo { // simulated history must never reach a real store
		embedded, err := miniredis.Run()
		if err != nil {
			return err
		}
		defer embedded.Close()
		valkeyURL = "valkey://" + embedded.Addr()
		store = valkeyURL + " (embedded miniredis, gone at exit)"
	}

	docs, err := stdlib.Load()
	if err != nil {
		return err
	}
	engines, err := newEngines(docs)
	if err != nil {
		return err
	}
	var label string
	if demo {
		if err := prepareDemo(context.WithoutCancel(ctx), engines, docs, valkeyURL); err != nil {
			return err
		}
		label = demoLabel
	}
	k, err := openKit(ctx, valkeyURL, label)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shutdown(k.Close)) }()
	s, err := newServer(k, engines, label)
	if err != nil {
		return err
	}
	web := &http.Server{
		Handler:           s.routes(),
		ReadHeaderTimeout: stopTimeout / 2, // or a browser's spare connection could outlast the shutdown
	}

	fmt.Printf(banner, len(docs), baseURL, store)
	group, ctx := errgroup.WithContext(ctx)
	if demo {
		fmt.Printf(demoBanner, baseURL)
		group.Go(func() error { playUsers(ctx, baseURL, k.Watcher()); return nil })
	}
	group.Go(func() error { <-ctx.Done(); return shutdown(web.Shutdown) })
	group.Go(func() error {
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}

const banner = `Searching %[1]d entries of Go's documentation. Ctrl-C stops.

  Search         %[2]s/
  Engine health  %[2]s/stats/
  Prometheus     %[2]s/metrics
  Stats go to    %[3]s

`

// shutdown gives stop a deadline of its own, since the server's context has ended.
func shutdown(stop func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	return stop(ctx)
}
