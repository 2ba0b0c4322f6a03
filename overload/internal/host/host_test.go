package host

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestMeterReadsThisProcess(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 40))
	meter := NewMeter()
	runtime.GC()
	before := meter.Read()
	block := make([]byte, 32<<20)
	runtime.GC()
	after := meter.Read()
	for deadline := time.Now().Add(time.Minute); after.CPU == before.CPU && time.Now().Before(deadline); {
		after = meter.Read()
	}
	runtime.KeepAlive(block)

	if after.CPU <= before.CPU || after.Cores <= 0 || after.Cores > 1 {
		t.Errorf("CPU went from %v to %v, on %v cores", before.CPU, after.CPU, after.Cores)
	}
	if m := after.Memory; m.Live-before.Memory.Live < 30<<20 || m.GoLimit != 1<<40 || m.Limit < m.InUse {
		t.Errorf("memory went from %+v to %+v", before.Memory, m)
	}
}

func TestRunningCountsBusyGoroutinesByLabel(t *testing.T) {
	var stop atomic.Bool
	var started, ended sync.WaitGroup
	release := make(chan struct{})
	for name, n := range map[string]int{"one": 1, "three": 3, "waiting": 50} {
		pprof.Do(t.Context(), pprof.Labels("a", `"task":"x`, "task", name, "z", "y\n\n"), func(context.Context) {
			for range n {
				started.Add(1)
				ended.Go(func() {
					started.Done()
					if name == "waiting" {
						<-release
					}
					for !stop.Load() {
						continue
					}
				})
			}
		})
	}
	defer ended.Wait()
	defer close(release)
	defer stop.Store(true)
	started.Wait()
	pprof.Do(t.Context(), pprof.Labels("task", "a suspended coroutine"), func(context.Context) {
		next, stop := iter.Pull(slices.Values([]int{1, 2}))
		t.Cleanup(stop)
		next()
		_, stop = iter.Pull(slices.Values([]int{1, 2})) // and one that has not begun
		t.Cleanup(stop)
	})

	// A waiter may not have parked yet.
	want, deadline := map[string]int{"one": 1, "three": 3}, time.Now().Add(20*time.Second)
	for got := Running("task"); !maps.Equal(got, want); got = Running("task") {
		if time.Now().After(deadline) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

func TestServerBetweenHandlersIsNotBackgroundWork(t *testing.T) {
	pc, _, _, _ := runtime.Caller(0)
	const serve = "#\t0x1\tnet/http.(*conn).serve+0x5a\tserver.go:1\n"
	for stack, want := range map[string]int{
		serve: 0,
		"#\t0x1\tnet/http.serverHandler.ServeHTTP+0x8d\tserver.go:1\n" + serve: 1,
		"#\t0x1\tmain.reindex+0x1\tmain.go:1\n":                                1,
	} {
		if got := countRunning(fmt.Sprintf("goroutine profile: total 1\n1 @ %#x\n%s\n", pc, stack), "task")[""]; got != want {
			t.Errorf("counted %d, want %d, for\n%s", got, want, stack)
		}
	}
}

func FuzzCountRunning(f *testing.F) {
	f.Add("goroutine profile: total 3\n2 @ 0x1 0x2\n# labels: {\"task\":\"a\"}\n#\t0x1\tmain.f+0x1\tf.go:1\n\n1 @ 0x3\n\n")
	f.Fuzz(func(t *testing.T, profile string) {
		for label, n := range countRunning(profile, "task") {
			if n == 0 {
				t.Errorf("%q is listed with no goroutines", label)
			}
		}
	})
}

func TestProbeGoesAgainWhenTold(t *testing.T) {
	trips, n := make(chan time.Duration, 10), 0
	probe, err := NewProbe(func(wait time.Duration) bool {
		trips <- wait
		n++
		return n < 3
	})
	if err != nil {
		t.Fatal(err)
	}
	probe.Send()
	for range 3 {
		if wait := <-trips; wait < 0 {
			t.Errorf("a trip took %v", wait)
		}
	}
	if err := probe.Close(); err != nil {
		t.Fatal(err)
	}
	if probe.Send(); probe.Age() != 0 || len(trips) > 0 {
		t.Errorf("after Close the age is %v, and there were %d more trips", probe.Age(), len(trips))
	}
}

// In a flood the probe's goroutine can itself be kept from the CPU for long.
func TestProbeAgesWhileItsGoroutineIsStuck(t *testing.T) {
	stuck, release := make(chan struct{}, 2), make(chan struct{})
	probe, err := NewProbe(func(time.Duration) bool {
		stuck <- struct{}{}
		<-release
		return false
	})
	if err != nil {
		t.Fatal(err)
	}
	defer probe.Close()
	probe.Send()
	<-stuck
	probe.Send()
	if time.Sleep(20 * time.Millisecond); probe.Age() < 20*time.Millisecond {
		t.Errorf("the age is %v", probe.Age())
	}
	close(release)
	<-stuck // the second trip is not lost
}
