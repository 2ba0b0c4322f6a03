package main

import (
	"context"
	"flag"
	"net/http"
	"runtime"
	"sync"
	"testing"
	"time"
)

var soak = flag.Duration("soak", 0, "how long TestSoak keeps the gateway under load")

// go test ./examples/gateway -run Soak -soak 10m -timeout 15m -v
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("give it a duration, as in -soak 1m")
	}
	const clients, pause, rounds, quota = 6, 100 * time.Millisecond, 2, 2000
	f, start := startFleet(t, 3), time.Now()
	http.DefaultTransport.(*http.Transport).MaxIdleConnsPerHost = clients

	ctx, stopLoad := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stopLoad()
	for range clients {
		load.Go(func() {
			for ctx.Err() == nil {
				f.search()
				time.Sleep(pause)
			}
		})
	}

	failing := func(name string, fault http.HandlerFunc) func() func() {
		return func() func() { f.apis[name].fail(fault); return f.apis[name].mend }
	}
	// Each fault returns what ends it. Valkey's first comes while there is quota left.
	faults := []func() (end func()){
		func() func() { f.valkey.Kill(); return func() { f.valkey.Start() } }, // it comes back empty
		failing("web", status(http.StatusServiceUnavailable)),
		f.valkey.Freeze,
		failing("news", status(http.StatusTooManyRequests)),
		failing("web", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }),
	}
	turn := *soak / time.Duration(rounds*len(faults))
	var heaps [rounds]uint64
	for round := range rounds {
		for _, fault := range faults {
			time.Sleep(turn / 3)
			end := fault()
			time.Sleep(turn / 3)
			end()
			time.Sleep(turn / 3)
			heaps[round] += f.liveHeap() / uint64(len(faults))
		}
		t.Logf("after %d searches, a replica's live heap is %.1f MB", f.searches.Load(), float64(heaps[round])/1e6)
	}
	stopLoad()
	load.Wait()

	if heaps[rounds-1] > heaps[0]+heaps[0]/4 {
		t.Errorf("the live heap went from %d to %d bytes", heaps[0], heaps[rounds-1])
	}
	days := int64(1 + time.Now().UTC().Truncate(24*time.Hour).Sub(start.UTC().Truncate(24*time.Hour))/(24*time.Hour))
	if got := f.apis["paid"].requests.Load(); got > days*quota {
		t.Errorf("paid got %d requests, past its quota of %d a day", got, quota)
	}
	if got, most := f.apis["news"].requests.Load(), 5*time.Since(start).Seconds(); float64(got) > most {
		t.Errorf("news got %d requests, and its limit allows %.0f", got, most)
	}
	f.stop()
	t.Logf("the webhook got:\n%s", f.posted())
}

// liveHeap returns the replicas' mean. The next collection's goal is twice the
// live heap, and at least 4 MB, and does not swing with the garbage.
func (f *fleet) liveHeap() (bytes uint64) {
	for _, url := range f.urls {
		var vars struct{ Memstats runtime.MemStats }
		f.check(getJSON(url+"/debug/vars", &vars))
		bytes += vars.Memstats.NextGC / 2 / uint64(len(f.urls))
	}
	return bytes
}
