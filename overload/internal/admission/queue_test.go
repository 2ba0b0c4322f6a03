package admission

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/task"
	"github.com/otelsearch/otelsearch/overload/internal/usage"
)

const ms = time.Millisecond

// simulate runs a queue against a model of one core that serves Poisson arrivals
// in order. The queue is told a cost that is wrong by the factor misjudged.
// It returns, for the time after the first 3s, the share of arrivals that were
// refused, the share of the CPU that searches got, and their longest wait.
func simulate(random *rand.Rand, cost time.Duration, load, misjudged float64) (refused, useful float64, longest time.Duration) {
	const bound, settled, end, pause = 25 * ms, 3 * time.Second, 20 * time.Second, 2 * ms
	q := NewQueue()
	q.Expect(Forecast{Cores: 1, Cost: [task.NumRoutes]time.Duration{usage.Scale(cost, misjudged)}})
	var now, arrival, probeSent time.Duration
	var seen int
	for now < end {
		if probeSent <= arrival {
			now = max(now, probeSent)
			gap := bound
			if q.EndRound(now, now-probeSent, bound) {
				gap = pause
			}
			probeSent = now + gap
			continue
		}
		now = max(now, arrival)
		refusal, _ := q.Admit(task.Search, max(now-probeSent, 0), bound, false)
		ok := refusal == nil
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
		arrival += usage.Scale(cost, random.ExpFloat64()/load)
	}
	return refused / float64(seen), useful, longest
}

func TestQueueKeepsTheCPUFullAndTheWaitShort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		cost := usage.Scale(200*time.Microsecond, math.Pow(50, random.Float64())) // up to 10ms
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
