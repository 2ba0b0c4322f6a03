package main

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var soak = flag.Duration("soak", 0, "how long TestSoak keeps the gateway under load")

// go test ./examples/gateway -run Soak -soak 10m -timeout 15m -v
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("give it a duration, as in -soak 2m")
	}
	const clients, pause, rounds = 12, 100 * time.Millisecond, 2
	plan := int64(soak.Seconds()) * 100 // runs out in the second round, after Valkey has restarted twice
	f, start := startFleet(t, 3, "-credits", fmt.Sprint(plan)), time.Now()
	http.DefaultTransport.(*http.Transport).MaxIdleConnsPerHost = clients

	ctx, stopLoad := context.WithCancel(t.Context())
	var lost atomic.Int64
	var load sync.WaitGroup
	defer load.Wait()
	defer stopLoad()
	for range clients {
		load.Go(func() {
			for ctx.Err() == nil {
				if answer := f.search(); !from("paid", answer) && !from("web", answer) {
					lost.Add(1)
				}
				time.Sleep(pause)
			}
		})
	}

	failing := func(name string, fault int64) func() func() {
		return func() func() { f.apis[name].fault.Store(fault); return func() { f.apis[name].fault.Store(0) } }
	}
	// Each fault returns what ends it.
	faults := []func() (end func()){
		failing("paid", http.StatusServiceUnavailable),
		func() func() { f.valkey.Kill(); return func() { f.valkey.Start() } }, // it comes back empty
		failing("paid", hang),
		f.valkey.Freeze,
		failing("news", http.StatusTooManyRequests),
		failing("news", hang),
	}
	turn := *soak / time.Duration(rounds*len(faults))
	var used [rounds]usage
	for round := range rounds {
		for _, fault := range faults {
			time.Sleep(turn / 3)
			used[round] = f.addUsage(used[round])
			end := fault()
			time.Sleep(turn / 3)
			end()
			time.Sleep(turn / 3)
		}
		samples := uint64(len(faults) * len(f.urls))
		t.Logf("after %d searches and %d credits, a replica has %.1f MB of live heap and %d goroutines", f.searches.Load(),
			f.apis["paid"].billed.Load(), float64(used[round].Heap/samples)/1e6, used[round].Goroutines/samples)
	}
	for end := time.Now().Add(*soak / 4); f.apis["paid"].billed.Load() < plan && time.Now().Before(end); {
		time.Sleep(pause) // a slow machine has credits left
	}
	stopLoad()
	load.Wait()
	f.checkRate(start)
	f.stop()

	if first, last := used[0], used[rounds-1]; last.Heap > first.Heap*5/4 || last.Goroutines > first.Goroutines*5/4 {
		t.Errorf("the replicas' usage grew from %+v to %+v", first, last)
	}
	// Without refunds, the failures would use up a part of the plan that nobody bills.
	days := int64(1 + time.Now().UTC().Truncate(24*time.Hour).Sub(start.UTC().Truncate(24*time.Hour))/(24*time.Hour))
	if billed := f.apis["paid"].billed.Load(); billed > days*plan || billed < plan*99/100 {
		t.Errorf("paid billed %d credits, and the plan has %d a day", billed, plan)
	}
	// No fault strikes web, so the chain always has an answer to give.
	if lost.Load() > f.searches.Load()/100 {
		t.Errorf("%d of %d searches had no page from the chain", lost.Load(), f.searches.Load())
	}
	t.Logf("%d searches had no page from the chain, and the webhook got:\n%s", lost.Load(), f.posted())
}

// addUsage returns sum with every replica's present usage added.
func (f *fleet) addUsage(sum usage) usage {
	for _, url := range f.urls {
		var vars struct{ Usage usage }
		f.check(getJSON(url+"/debug/vars", &vars))
		sum = usage{sum.Heap + vars.Usage.Heap, sum.Goroutines + vars.Usage.Goroutines}
	}
	return sum
}
