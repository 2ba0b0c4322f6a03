package overload

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// These are servers that would be fine without a guard, and must be fine with one.

// onEitherLimit runs a test under the kernel's memory limit, and under GOMEMLIMIT.
func onEitherLimit(t *testing.T, test func(*testing.T, *rig)) {
	for name, soft := range map[string]bool{"cgroup": false, "GOMEMLIMIT": true} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(t *testing.T, r *rig) { r.soft = soft; test(t, r) })
		})
	}
}

func TestSteadyIndexHarmsNobodyButHoarders(t *testing.T) {
	for _, percent := range []int64{75, 88, 92, 101} {
		onEitherLimit(t, func(t *testing.T, r *rig) {
			if percent > 100 && !r.soft {
				return // the kernel would have ended it
			}
			r.memory, r.arrivals = percent*10*mib, 1
			poll, search := r.start(waiter), r.start(cost{bytes: 6 * mib})
			stream := r.serve(get(), func(_ http.ResponseWriter, req *http.Request) { _ = r.occupy(req.Context(), waiter) })
			refused := r.run(time.Minute)
			if write := r.serve(get(), ok, ForIndexing()); refused > 0 || write.Code != http.StatusOK || r.collections > 0 {
				t.Errorf("at %d%%: %d searches refused, a write got %d, and %d collections were forced", percent, refused, write.Code, r.collections)
			}
			r.wantStat("duress.memory", false)

			room := 1000*mib - r.memory
			if r.soft {
				room = max(room, 100*mib)
			}
			hoarding := r.start(cost{bytes: room * 3 / 4})
			if refused := r.run(time.Second); !hoarding.shed() || refused > 0 {
				t.Errorf("at %d%%: a hoarder ended with %v, and %d were refused", percent, hoarding.err, refused)
			}
			if poll.err != nil || search.err != nil || stream.Code != http.StatusOK {
				t.Errorf("at %d%%: a long poll ended with %v, a small search with %v and a stream with %d", percent, poll.err, search.err, stream.Code)
			}
		})
	}
}

func TestIndexThatGrowsUnderSteadyTrafficRefusesNothing(t *testing.T) {
	onEitherLimit(t, func(t *testing.T, r *rig) {
		r.arrivals = 1
		for range 100 {
			r.start(waiter)
		}
		for ; r.memory < 980*mib; r.memory += 2 * mib {
			if r.run(interval) > 0 {
				t.Fatalf("refused at %d MiB", r.memory/mib)
			}
		}
	})
}

func TestOldTaskIsCancelledOnlyForWhatItUses(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		poll := r.start(waiter)
		id := r.tasks.Running()[0].ID
		// It works for a while, when that delays nobody, and then only waits.
		r.running[id], r.load = 1, 1
		r.run(time.Second)
		delete(r.running, id)
		r.warm()
		r.run(time.Minute)

		heavy := r.start(hog)
		r.saturate()
		if r.run(time.Second); !heavy.shed() || poll.err != nil {
			t.Errorf("the hog ended with %v, and the long poll with %v", heavy.err, poll.err)
		}
	})
}

func TestLightLoadBesideAReindexIsNotRefused(t *testing.T) {
	for name, reindex := range map[string]func(*rig){
		"on background goroutines": func(r *rig) { r.running[""] = 8 },
		"that no profile sees":     func(*rig) {},
		"behind the guard": func(r *rig) {
			r.serve(get(), func(_ http.ResponseWriter, req *http.Request) { _ = r.occupy(req.Context(), cost{goroutines: 8}) }, ForIndexing())
		},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(t *testing.T, r *rig) {
				reindex(r)
				r.realRounds = true
				r.load, r.wait, r.age = 1, 8*timeSlice, 7*timeSlice
				for round := range 60 {
					r.run(8 * timeSlice)
					for range 5 {
						if err := r.search(); err != nil {
							t.Fatalf("in round %d: %v", round, err)
						}
					}
				}
			})
		})
	}
}

func TestReindexThatCameFirstIsNotTheCostOfTheFirstSearch(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.running[""], r.load = 8, 1
		r.run(time.Second)
		r.wait, r.age, r.realRounds = 8*timeSlice, 7*timeSlice, true
		slow := Wrap(r.Guard, "remote", engine.Func(func(context.Context, int) (int, error) { time.Sleep(30 * ms); return 0, nil }))
		for i := range 100 {
			go func() {
				if _, err := slow.Search(t.Context(), 0); err != nil {
					t.Errorf("search %d: %v", i, err)
				}
			}()
			r.run(2 * interval)
		}
	})
}

// Until the CPU is full no profile is taken, so the job's CPU passes for the searches'.
func TestBurstBesideAJobThatLeavesCPUToSpareIsNotRefused(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.load, r.arrivals = 0.5, 1
		r.run(5 * time.Second)
		r.age, r.arrivals = ms, 0
		var burst []*call
		for range 100 {
			burst = append(burst, r.start(waiter))
		}
		r.run(2 * interval)
		if running := len(r.tasks.Running()); running != len(burst) {
			t.Errorf("%d of %d are running; the last has error %v", running, len(burst), burst[99].err)
		}
	})
}

func TestStalledUploadsHoldOnlyWhatHasArrived(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		for range 2 {
			stall, sender := io.Pipe()
			defer sender.Close()
			upload := httptest.NewRequest(http.MethodPost, "/", io.MultiReader(strings.NewReader("x"), stall))
			upload.ContentLength = 100 * mib
			r.serve(upload, echo, ForIndexing())
		}
		synctest.Wait()
		if w := r.serve(post(mib, false), echo, ForIndexing()); w.Code != http.StatusOK {
			t.Errorf("another write got %d", w.Code)
		}
	})
}
