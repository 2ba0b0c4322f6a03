package admission

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/task"
)

// A door is a Queue on one core, with arrivals of 2ms and a limit of 25ms.
type door struct {
	*Queue
	now time.Duration

	mu                       sync.Mutex
	atOnce, delayed, refused int
}

func atDoor(t *testing.T, test func(*testing.T, *door)) {
	synctest.Test(t, func(t *testing.T) {
		d := &door{Queue: NewQueue()}
		d.Expect(Forecast{Cores: 1, Cost: [task.NumRoutes]time.Duration{2 * ms}})
		test(t, d)
	})
}

// round sends n arrivals, and ends a round.
func (d *door) round(ctx context.Context, n int) {
	for range n {
		if r, held := d.Admit(task.Search, ms, 25*ms, true); held {
			go func() { d.count(d.Wait(ctx), &d.delayed) }()
		} else {
			d.count(r, &d.atOnce)
		}
	}
	synctest.Wait()
	d.now += 26 * ms
	d.EndRound(d.now, 25*ms, 25*ms)
	synctest.Wait()
}

func (d *door) count(r *Refusal, admitted *int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r != nil {
		admitted = &d.refused
	}
	*admitted++
}

func TestBurstIsLetInWhole(t *testing.T) {
	atDoor(t, func(t *testing.T, d *door) {
		d.round(t.Context(), 100)
		d.round(t.Context(), 140)
		for range 25 {
			d.round(t.Context(), 2)
		}
		if d.refused > 0 || d.atOnce+d.delayed != 290 {
			t.Errorf("of 290, %d were admitted at once, %d later, and %d refused", d.atOnce, d.delayed, d.refused)
		}
	})
}

func TestStartOfAFloodDelaysNoAdmittedSearch(t *testing.T) {
	atDoor(t, func(t *testing.T, d *door) {
		for range 12 {
			d.round(t.Context(), 39)
		}
		if d.atOnce < 12*12 || d.atOnce > 12*13 || d.delayed > 0 || d.atOnce+d.refused != 12*39 {
			t.Errorf("%d were admitted at once, %d later, and %d refused", d.atOnce, d.delayed, d.refused)
		}
	})
}

func TestEveryHeldArrivalGetsAnAnswer(t *testing.T) {
	for seed := range uint64(50) {
		atDoor(t, func(t *testing.T, d *door) {
			random, sent := rand.New(rand.NewPCG(seed, 0)), 0
			for range 30 {
				ctx, leave := context.WithCancel(context.Background())
				defer leave()
				n := random.IntN(1 << random.IntN(9))
				if sent += n; random.IntN(3) == 0 {
					go leave()
				}
				d.round(ctx, n)
			}
			d.Close()
			synctest.Wait()
			if got := d.atOnce + d.delayed + d.refused; got != sent || len(d.backlog.decisions) > 0 {
				t.Errorf("seed %d: %d of %d were answered, and %d decisions are left", seed, got, sent, len(d.backlog.decisions))
			}
		})
	}
}
