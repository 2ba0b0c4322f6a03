package main

import (
	"context"
	"flag"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

var soak = flag.Duration("soak", 0, "how long TestSoak keeps the server under load")

// go test ./examples/metasearch -run Soak -soak 10m -timeout 15m -v
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("give it a duration, as in -soak 1m")
	}
	const clients, outages, samplesPerOutage = 8, 6, 10
	valkey := valkeytest.Start(t)
	p := start(t, []string{"VALKEY_URL=" + valkey.Addr})

	http.DefaultTransport.(*http.Transport).MaxIdleConnsPerHost = clients + 1
	queries := append([]string{"Printf(", "qqqzzz"}, demoQueries...) // an error, and nothing found
	ctx, stopLoad := context.WithCancel(t.Context())
	var dispatched, turnedAway atomic.Int64
	var load sync.WaitGroup
	defer load.Wait()
	defer stopLoad()
	for client := range clients {
		load.Go(func() {
			for i := client; ctx.Err() == nil && !t.Failed(); i++ {
				switch status, body := get(t, searchURL(p.url, queries[i%len(queries)])); {
				case refused(status, body):
					turnedAway.Add(1)
				case status == http.StatusOK, status == http.StatusTooManyRequests:
					dispatched.Add(1)
				default:
					t.Errorf("status %d: %s", status, body)
				}
			}
		})
	}

	// In each period Valkey is killed, stays away for 30% of it, and comes back empty.
	var heaps, goroutines []int64 // each period's median
	for range outages {
		var heap, routines []int64
		for i := range samplesPerOutage {
			switch i {
			case 3:
				valkey.Kill()
			case 6:
				valkey.Start()
			}
			time.Sleep(*soak / outages / samplesPerOutage)
			s := scrape(t, p.url)
			heap = append(heap, s.sum("go_memstats_next_gc_bytes")/2) // twice the live heap, without the garbage's sawtooth
			routines = append(routines, s.sum("go_goroutines"))
		}
		heaps, goroutines = append(heaps, median(heap)), append(goroutines, median(routines))
		t.Logf("%8d searches  live heap %.1f MB  %d goroutines", dispatched.Load(), float64(median(heap))/1e6, median(routines))
	}
	stopLoad()
	load.Wait()

	if first, last := heaps[0], heaps[outages-1]; first == 0 || last > first+first/10 {
		t.Errorf("the live heap went from %d to %d bytes", first, last)
	}
	// Each search in flight has a goroutine for each engine, or none, as a sample finds it.
	if first, last := goroutines[0], goroutines[outages-1]; last > first+int64(clients*len(engineNames)) {
		t.Errorf("goroutines went from %d to %d", first, last)
	}
	n := dispatched.Load()
	defer func() {
		t.Logf("%d searches dispatched, %d refused; stored: %+v", n, turnedAway.Load(), stored(t, valkey.Addr))
	}()
	valkeytest.Eventually(t, "the live server has restored every call", func() bool { return counted(t, valkey.Addr, n) })
	if code := p.stop(syscall.SIGTERM); code != 0 || !counted(t, valkey.Addr, n) {
		t.Errorf("exit code %d, want 0 and the totals unchanged", code)
	}
}

func median(values []int64) int64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
