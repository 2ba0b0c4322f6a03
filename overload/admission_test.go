package overload

import (
	"math"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

func ok(http.ResponseWriter, *http.Request) {}

func TestStandingQueueRefusesOnlyTheExcess(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		r.load, r.arrivals, r.wait = 1, 13, interval
		if refused := r.run(250 * ms); refused > 0 {
			t.Fatalf("%d refused within the grace period", refused)
		}
		r.arrivals = 39
		for range 100 {
			if admitted := r.arrivals - r.run(interval); admitted < 12 || admitted > 14 {
				t.Fatalf("a round of 25ms admitted %d searches of 2ms", admitted)
			}
		}
		for r.search() == nil {
			continue
		}
		w := r.serve(get(), ok)
		reading, _ := lookup(t, w.Body.Bytes(), "error.reading").(string)
		if d, _ := time.ParseDuration(reading); d < 25*ms || d > 28*ms {
			t.Errorf("the reading is %q, want 25ms and at most one search more", reading)
		}
		wantError(t, w, http.StatusTooManyRequests, "rejected_execution_exception",
			"rejected by admission control: queue delay exceeded ["+reading+" >= 25ms]")
		for path, want := range map[string]string{"error.limit": "queue_delay", "error.threshold": "25ms"} {
			if got := lookup(t, w.Body.Bytes(), path); got != want {
				t.Errorf("%s = %v, want %s", path, got, want)
			}
		}

		r.load, r.arrivals, r.wait, r.age = 0.4, 5, 0, 0
		r.step()
		if refused := r.run(time.Second); refused > 0 {
			t.Errorf("after the flood, %d were refused", refused)
		}
	})
}

func TestIndexingYieldsToSearch(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		r.load, r.arrivals, r.wait = 1, 12, interval
		r.run(time.Second)
		for range 6 {
			_ = r.search()
		}
		if search, indexing := r.serve(get(), ok), r.serve(get(), ok, ForIndexing()); search.Code != http.StatusOK || indexing.Code != http.StatusTooManyRequests {
			t.Errorf("search got %d and indexing %d", search.Code, indexing.Code)
		}
		r.wantStat("admission_control.global_queue_delay.transport.rejection_count.indexing", 1.0)
	})
}

func TestNoGraceExcusesHalfASecond(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		r.age = 500 * ms
		var refused atomic.Int64
		r.crowd(15, &refused)
		if r.step(); refused.Load() != 2 {
			t.Errorf("after half a second in the queue, %d were refused of an excess of 2", refused.Load())
		}
	})
}

func TestSerialCallerIsNeverRefused(t *testing.T) {
	for _, age := range []time.Duration{0, interval, time.Second} {
		scripted(t, func(t *testing.T, r *rig) {
			r.warm()
			r.load, r.wait, r.age = 1, 2*interval, age
			for sample := range 200 {
				for range 20 {
					if err := r.search(); err != nil {
						t.Fatalf("with rounds aged %v, in sample %d: %v", age, sample, err)
					}
				}
				r.step()
			}
		})
	}
}

func TestTasksThatPileUpAreRefusedOnceTheyFillTheirRoom(t *testing.T) {
	onEitherLimit(t, func(t *testing.T, r *rig) {
		r.memory = 500 * mib
		r.run(5 * time.Second)
		// Each holds 5 MiB, and reports none.
		var calls []*call
		for range 400 {
			if c := r.start(waiter); c.err == nil {
				calls = append(calls, c)
				r.memory += 5 * mib
			}
			r.step()
		}
		if r.memory < 950*mib || r.memory > 970*mib {
			t.Errorf("memory reached %d MiB, want 90%% of the way from 500 to 1,000", r.memory/mib)
		}
		wantError(t, r.serve(get(), ok), http.StatusTooManyRequests, "rejected_execution_exception",
			"rejected by admission control: memory usage exceeded [91% >= 90%]")
		if w := r.serve(get(), ok, ForIndexing()); w.Code != http.StatusOK {
			t.Errorf("a write got %d, though writes hold nothing", w.Code)
		}

		for _, c := range calls[:20] {
			c.stop()
		}
		r.memory, r.garbage = r.memory-100*mib, 100*mib
		if r.run(2 * interval); r.search() != nil {
			t.Error("still refusing after some had ended")
		}
	})
}

func TestWritesThatClaimTheRoomHoldBackOnlyWrites(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.memory = 800 * mib
		r.serve(get(), func(_ http.ResponseWriter, req *http.Request) { _ = r.occupy(req.Context(), cost{bytes: 180 * mib}) }, ForIndexing())
		r.step()
		if write, search := r.serve(get(), ok, ForIndexing()), r.serve(get(), ok); write.Code != http.StatusTooManyRequests || search.Code != http.StatusOK {
			t.Errorf("a write got %d and a search %d", write.Code, search.Code)
		}
	})
}

func TestSlowSearchesAreRefusedBeforeAnyHasCompleted(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		running := 0
		r.realRounds = true
		for range 800 {
			if r.start(hog).err == nil {
				running++
			}
			r.load, r.wait = 1, time.Duration(running)*timeSlice
			r.step()
		}
		if running > 50 {
			t.Errorf("%d of 800 endless searches were admitted", running)
		}
	}, WithSettings(func(s *Settings) { s.Call.CPU = time.Hour }))
}

func TestCPULimitIsHeldWithoutOscillating(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		// offer sends searches of 0.25ms for a sample, and returns the CPU they use.
		offer := func(n int) (refused int) {
			for range n {
				if r.search() != nil {
					refused++
				}
			}
			r.load = min(float64(n-refused)/100, 1)
			r.step()
			return refused
		}
		for i := range 200 {
			if offer(300); i > 80 && math.Abs(r.load-0.6) > 0.03 {
				t.Fatalf("CPU is %.2f at sample %d, with a limit of 0.6", r.load, i)
			}
		}
		if w := r.serve(get(), ok, ForIndexing()); w.Code != http.StatusOK {
			t.Errorf("indexing got %d under the limit for search", w.Code)
		}
		for i := range 80 {
			if refused := offer(30); refused > 0 && time.Duration(i)*interval >= time.Second {
				t.Fatalf("still refusing %v after the flood", time.Duration(i)*interval)
			}
		}
		if r.stat("admission_control.global_cpu_usage.transport.rejection_count.search") == 0.0 {
			t.Error("the refusals were not put down to CPU")
		}
	}, WithSettings(func(s *Settings) { s.Search.CPU = 0.6 }))
}
