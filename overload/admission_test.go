package overload

import (
	"math"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"
)

func ok(http.ResponseWriter, *http.Request) {}

func TestStandingQueueRefusesOnlyTheExcess(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		r.load, r.arrivals, r.wait = 1, 13, interval
		if refused := r.run(minGrace); refused > 0 {
			t.Fatalf("%d refused within the grace period", refused)
		}
		r.arrivals = 39
		for range 100 {
			if admitted := r.arrivals - r.run(interval); admitted < 12 || admitted > 14 {
				t.Fatalf("a round of 25ms admitted %d searches of 2ms", admitted)
			}
		}
		r.age = 120 * ms
		w := r.serve(get(), ok)
		wantError(t, w, http.StatusTooManyRequests, "rejected_execution_exception",
			"rejected by admission control: queue delay exceeded [120ms >= 25ms]")
		for path, want := range map[string]string{"error.limit": "queue_delay", "error.reading": "120ms", "error.threshold": "25ms"} {
			if got := lookup(t, w.Body.Bytes(), path); got != want {
				t.Errorf("%s = %v, want %s", path, got, want)
			}
		}

		r.load, r.arrivals, r.wait, r.age = 0.4, 5, 0, 0
		if refused := r.run(time.Second); refused > 0 || r.queue.shedding {
			t.Errorf("after the flood, %d were refused and shedding is %v", refused, r.queue.shedding)
		}
	})
}

func TestIndexingYieldsToSearch(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		r.load, r.arrivals, r.wait = 1, 12, interval
		r.run(time.Second)
		r.age = 50 * ms
		if search, indexing := r.serve(get(), ok), r.serve(get(), ok, ForIndexing()); search.Code != http.StatusOK || indexing.Code != http.StatusTooManyRequests {
			t.Errorf("search got %d and indexing %d", search.Code, indexing.Code)
		}
		r.wantStat("admission_control.global_queue_delay.transport.rejection_count.indexing", 1.0)
	})
}

func TestBurstMayWaitButNotForEver(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		if r.age = burstDelay - ms; r.search() != nil {
			t.Error("refused during a burst")
		}
		if r.age = burstDelay; r.search() == nil {
			t.Error("admitted after half a second in the queue")
		}
	})
}

func TestMemoryRefusalsGrowWithThePressure(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		for _, tt := range []struct{ used, percentRefused int }{{900, 0}, {925, 25}, {950, 50}, {1000, 100}, {1100, 100}, {800, 0}} {
			r.memory, r.arrivals = int64(tt.used)*mib, 0
			r.step()
			r.arrivals = 100
			if got := r.run(interval); math.Abs(float64(got-tt.percentRefused)) > 1 {
				t.Errorf("at %d of 1,000 MiB, %d%% were refused, want %d%%", tt.used, got, tt.percentRefused)
			}
		}
		r.memory = 1000 * mib
		r.step()
		wantError(t, r.serve(get(), ok, ForIndexing()), http.StatusTooManyRequests, "rejected_execution_exception",
			"rejected by admission control: memory usage exceeded [100% >= 85%]")
	})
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

// simulate runs a queue against a model of one core that serves Poisson arrivals
// in order. The queue is told a cost that is wrong by the factor misjudged.
// It returns, for the time after the first 3s, the share of arrivals that were
// refused, the share of the CPU that searches got, and their longest wait.
func simulate(random *rand.Rand, cost time.Duration, load, misjudged float64) (refused, useful float64, longest time.Duration) {
	const bound, settled, end, pause = 25 * ms, 3 * time.Second, 20 * time.Second, 2 * ms
	var q queue
	q.expect(scale(cost, misjudged), 1)
	var now, arrival, probeSent time.Duration
	var seen int
	for now < end {
		if probeSent <= arrival {
			now = max(now, probeSent)
			gap := interval
			if q.endRound(now, now-probeSent, bound) {
				gap = pause
			}
			probeSent = now + gap
			continue
		}
		now = max(now, arrival)
		_, ok := q.admit(max(now-probeSent, 0), bound)
		if now >= settled {
			seen++
			if ok {
				useful += float64(cost) / float64(end-settled)
				longest = max(longest, now-arrival)
			} else {
				refused++
			}
		}
		if ok {
			now += cost
		}
		arrival += scale(cost, random.ExpFloat64()/load)
	}
	return refused / float64(seen), useful, longest
}

func TestQueueKeepsTheCPUFullAndTheWaitShort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		cost := scale(200*time.Microsecond, math.Pow(50, random.Float64())) // up to 10ms
		misjudged := math.Pow(2, 2*random.Float64()-1)
		if refused, _, _ := simulate(random, cost, 0.1+0.5*random.Float64(), misjudged); refused > 0 {
			t.Errorf("searches of %v: %.2f%% refused below capacity", cost, 100*refused)
		}
		load := 2 + 8*random.Float64()
		if _, useful, longest := simulate(random, cost, load, misjudged); useful < 0.9 || longest > 130*ms {
			t.Errorf("searches of %v, misjudged by %.1f, at %.1f times capacity: %.0f%% of the CPU used, waits up to %v",
				cost, misjudged, load, 100*useful, longest)
		}
	}
}
