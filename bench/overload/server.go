//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/overload"
)

// index stands for an in-memory index.
var index [][]byte

// serve prints its address, and answers searches until its standard input closes.
// Beside them it holds an index of $INDEX MiB, and runs $BACKGROUND goroutines, which
// work and rest by turns for $SHIFT, or else never rest.
func serve(guard string) error {
	handler, err := guards[guard](http.HandlerFunc(search))
	if err != nil {
		return err
	}
	busy, _ := strconv.Atoi(os.Getenv("BACKGROUND"))
	shift, _ := time.ParseDuration(cmp.Or(os.Getenv("SHIFT"), "24h"))
	for range busy {
		go func() {
			for {
				burn(context.Background(), shift)
				time.Sleep(shift)
			}
		}()
	}
	mebibytes, _ := strconv.Atoi(os.Getenv("INDEX"))
	for range mebibytes {
		index = append(index, mebibyte())
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	fmt.Println(listener.Addr())
	return http.Serve(listener, handler)
}

// search waits for ?wait, takes ?hoard MiB at ?pace, and burns ?burn of CPU
// on ?split goroutines. It stops when its context ends. With ?timeout it works
// under a context of its own, whose checks the guard does not see. With ?pull it
// has a suspended coroutine meanwhile.
func search(w http.ResponseWriter, r *http.Request) {
	ctx, query := r.Context(), r.URL.Query()
	if timeout, err := time.ParseDuration(query.Get("timeout")); err == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	if query.Has("pull") {
		next, stop := iter.Pull(slices.Values([]int{1, 2}))
		defer stop()
		next()
	}
	if wait, err := time.ParseDuration(query.Get("wait")); err == nil {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	if mebibytes, err := strconv.Atoi(query.Get("hoard")); err == nil {
		pace, _ := time.ParseDuration(query.Get("pace"))
		hoard(ctx, mebibytes, pace)
	}
	cpu, _ := time.ParseDuration(query.Get("burn"))
	if split, err := strconv.Atoi(query.Get("split")); err == nil {
		var wg sync.WaitGroup
		for range split {
			wg.Go(func() { burn(ctx, cpu/time.Duration(split)) })
		}
		wg.Wait()
	} else {
		burn(ctx, cpu)
	}
	if ctx.Err() != nil {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_, _ = io.WriteString(w, "{}")
}

// hoard takes one MiB after another, pace apart.
func hoard(ctx context.Context, mebibytes int, pace time.Duration) {
	var held [][]byte
	for start := time.Now(); len(held) < mebibytes && ctx.Err() == nil; {
		held = append(held, mebibyte())
		overload.AddBytes(ctx, 1<<20)
		time.Sleep(time.Until(start.Add(time.Duration(len(held)) * pace)))
		if hoarded.Add(1) > 2048 {
			os.Exit(3) // where a kernel would have stepped in long ago
		}
		defer hoarded.Add(-1)
	}
	runtime.KeepAlive(held)
}

// mebibyte returns memory that is resident.
func mebibyte() []byte {
	block := make([]byte, 1<<20)
	for i := 0; i < len(block); i += os.Getpagesize() {
		block[i] = 1
	}
	return block
}

// hoarded is the MiB held by all searches.
var hoarded atomic.Int64

// burn spins for cpu. It leaves out the gaps in which it was not running.
func burn(ctx context.Context, cpu time.Duration) {
	const gap = 100 * time.Microsecond
	start := time.Now()
	for last := time.Duration(0); cpu > 0 && ctx.Err() == nil; {
		now := time.Since(start)
		if now-last < gap {
			cpu -= now - last
		}
		last = now
	}
}
