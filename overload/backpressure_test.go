package overload

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/overload/internal/task"
	"github.com/otelsearch/otelsearch/overload/internal/usage"
)

var (
	hog    = cost{goroutines: 1}
	waiter = cost{}
)

func TestCPUDuressCancelsTheHogAlone(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		waiting, hoarding := r.start(waiter), r.start(cost{bytes: 300 * mib})
		r.run(time.Second)
		heavy := r.start(hog)
		r.saturate()
		r.run(2 * interval)
		if heavy.shed() {
			t.Fatal("cancelled before three samples agreed")
		}
		refused := r.run(2 * interval)
		if want := `^cpu usage exceeded \[\d+ms >= 50ms\]$`; !heavy.shed() || !regexp.MustCompile(want).MatchString(heavy.err.Error()) {
			t.Errorf("after 100ms the hog has error %v, want %s", heavy.err, want)
		}
		if waiting.err != nil || hoarding.err != nil || refused > 0 {
			t.Errorf("bystanders suffered: %v, %v, %d refused", waiting.err, hoarding.err, refused)
		}
		r.wantStat("duress.cpu", true)
		r.wantStat("duress.memory", false)
	})
}

func TestNothingIsCancelledWithoutDuress(t *testing.T) {
	for name, script := range map[string]func(*rig){
		"a core to spare":          func(r *rig) { r.cores, r.load = 2, 1.4 },
		"a busy CPU and no others": func(r *rig) { r.saturate(); r.arrivals = 0 },
		"a long queue of its own":  func(r *rig) { r.saturate(); r.arrivals, r.wait = 0, 80*ms },
		"a busy CPU and no queue":  func(r *rig) { r.load = 1 },
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(t *testing.T, r *rig) {
				r.warm()
				script(r)
				heavy := r.start(cost{goroutines: 4, bytes: 600 * mib})
				if refused := r.run(time.Minute); heavy.err != nil || refused > 0 {
					t.Errorf("the heavy call ended with %v, and %d were refused", heavy.err, refused)
				}
			})
		})
	}
}

func TestOneHeavySearchOutlastsATrickle(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		r.saturate()
		r.arrivals = 0
		heavy := r.start(hog)
		for range 50 {
			r.run(200 * ms)
			if err := r.search(); err != nil {
				t.Fatal(err)
			}
		}
		if heavy.err != nil {
			t.Error(heavy.err)
		}
	})
}

func TestManyHogsAreDuressByThemselves(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		var hogs []*call
		for range 6 {
			hogs = append(hogs, r.start(hog))
		}
		r.load, r.wait = 1, 6*timeSlice
		r.run(5 * time.Second)
		if n := countShed(hogs); n > 0 {
			t.Fatalf("%d cancelled below the threshold of a guard that has seen no search", n)
		}
		if r.run(2 * time.Second); countShed(hogs) == 0 {
			t.Error("none cancelled")
		}
	})
}

func TestChildGoroutinesAreCharged(t *testing.T) {
	scripted(t, func(_ *testing.T, r *rig) {
		r.cores, r.load = 5, 5
		r.start(cost{goroutines: 4})
		r.start(hog)
		r.start(waiter)
		r.run(3*time.Second + interval) // a profile is read one sample later
		const tracker = "search_backpressure.search_shard_task.resource_tracker_stats.cpu_usage_tracker."
		r.wantStat(tracker+"current_max_millis", 12_000.0)
		r.wantStat(tracker+"current_avg_millis", 5_000.0)
	})
}

func TestHealthyGuardTakesNoProfile(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.start(waiter)
		r.warm()
		if r.profiles > 0 {
			t.Errorf("took %d profiles", r.profiles)
		}
	})
}

func TestCPUThresholdAdaptsToTheWorkload(t *testing.T) {
	const threshold = "search_backpressure.search_shard_task.resource_tracker_stats.cpu_usage_tracker.threshold_millis"
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		r.wantStat(threshold, 50.0)

		// One search of 10s does not make such searches usual.
		r.load, r.arrivals = 1, 0
		heavy := r.start(hog)
		r.run(10 * time.Second)
		heavy.stop()
		r.step()
		r.wantStat(threshold, 50.0)

		r.cores, r.load, r.arrivals = 8, 4, 1 // 100ms each
		r.run(30 * time.Second)
		if got := r.stat(threshold).(float64); got < 490 || got > 500 {
			t.Errorf("the threshold is %vms, want five times 100ms", got)
		}
	})
}

func TestBackgroundWorkIsNotTheCostOfASearch(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		r.running[""] = 1
		r.load, r.wait = 1, usage.Scale(timeSlice, 1/0.6)
		if refused := r.run(10 * time.Second); refused > 0 {
			t.Errorf("%d refused, though they fit beside the background work", refused)
		}
		if got := r.monitor.accountant.Cost(&usage.Sample{Cores: 1}, task.Search).Round(100 * time.Microsecond); got != 2*ms {
			t.Errorf("a search is thought to cost %v, want 2ms", got)
		}
	})
}

func TestCrowdOfWaitersHidesNoHogAndIsNotBlamed(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		r.goroutines = 20_000
		stirring := r.start(waiter)
		r.run(time.Second)
		heavy := r.start(hog)
		r.saturate()

		// The first profile catches a waiter in the moment that it runs.
		stirred := r.tasks.Running()[0].ID
		r.running[stirred] = 1
		for r.profiles == 0 {
			r.run(interval)
		}
		delete(r.running, stirred)
		refused := r.run(time.Second)
		if !heavy.shed() || stirring.err != nil || refused > 0 || r.profiles > 2 {
			t.Errorf("the hog ended with %v and the waiter with %v; %d refused, %d profiles", heavy.err, stirring.err, refused, r.profiles)
		}
	})
}

func TestHogThatChecksItsContextIsFoundWithoutAProfile(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		r.goroutines = 20_000
		ticking := r.start(cost{checks: 2 * ms})
		r.run(time.Second)
		var heavy error
		w := r.serve(get(), func(_ http.ResponseWriter, req *http.Request) {
			_, heavy = Wrap(r.Guard, "heavy", r.costly(cost{goroutines: 1, checks: 100 * time.Microsecond})).Search(req.Context(), "")
		})
		r.saturate()
		refused := r.run(150 * ms)
		if !errors.Is(heavy, engine.ErrShed) || r.profiles > 0 {
			t.Errorf("the hog ended with %v, after %d profiles", heavy, r.profiles)
		}
		if w.Code != http.StatusOK || ticking.err != nil || refused > 0 {
			t.Errorf("its request got %d, and a call that sleeps between checks %v; %d refused", w.Code, ticking.err, refused)
		}
	})
}

func TestCauseListsEveryReason(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		heavy := r.start(hog)
		r.load = 0.1
		r.run(101 * time.Second)
		r.load = 1
		r.run(1150 * ms)
		r.saturate()
		r.arrivals = 5
		r.run(3 * interval)
		const want = "cpu usage exceeded [1.2s >= 150ms], elapsed time exceeded [1.7m >= 45s]"
		if !heavy.shed() || heavy.err.Error() != want {
			t.Errorf("got %v, want %s", heavy.err, want)
		}
		const stats = "search_backpressure.search_shard_task."
		r.wantStat(stats+"resource_tracker_stats.cpu_usage_tracker.cancellation_count", 1.0)
		r.wantStat(stats+"resource_tracker_stats.elapsed_time_tracker.cancellation_count", 1.0)
		r.wantStat(stats+"cancellation_stats.cancellation_count", 1.0)
	}, WithSettings(func(s *Settings) { s.Call.CPU, s.Call.Elapsed = 150*ms, 45*time.Second }))
}

func TestMemoryDuressCancelsTheLargestUntilThereIsRoom(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.load = 1
		heavy := r.start(hog)
		r.run(5 * time.Second)
		small, large, medium := r.start(cost{bytes: 50 * mib}), r.start(cost{bytes: 300 * mib}), r.start(cost{bytes: 200 * mib})
		r.memory = 200 * mib
		r.run(time.Second)
		r.memory = 220 * mib
		if r.run(2 * interval); large.err != nil {
			t.Fatal("cancelled before three samples agreed")
		}
		r.run(time.Second)
		if want := "heap usage exceeded [300mb >= 5mb]"; !large.shed() || large.err.Error() != want {
			t.Errorf("the largest has error %v, want %s", large.err, want)
		}
		if small.err != nil || medium.err != nil || heavy.err != nil {
			t.Errorf("more were cancelled than needed: %v, %v, %v", small.err, medium.err, heavy.err)
		}
	})
}

func TestFastGrowthDoesNotWaitForMoreSamples(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.memory = 600 * mib
		r.run(time.Second)
		hoarding := r.start(cost{bytes: 290 * mib})
		if r.step(); !hoarding.shed() {
			t.Error("not cancelled, though three more such samples would pass the limit")
		}
	})
}

func TestClaimThatReachesDuressAsksForASample(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.memory = 500 * mib
		r.start(waiter)
		r.step()
		for range 10 {
			inTask(t.Context(), r.Guard, func(ctx context.Context) { AddBytes(ctx, 325*mib) })
		}
		if r.start(cost{bytes: 325 * mib}); len(r.tasks.Alarm.C) > 0 {
			t.Fatal("asked for a sample at 65% of the room")
		}
		if r.start(cost{bytes: 30 * mib}); len(r.tasks.Alarm.C) == 0 {
			t.Error("did not ask at 71%")
		}
	})
}

func TestUsualTasksAreSparedUntilMemoryIsDire(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		for range 500 {
			c := r.start(cost{bytes: 20 * mib})
			c.stop()
			r.step()
		}
		usual := r.start(cost{bytes: 30 * mib})
		r.memory = 960 * mib
		if r.run(time.Second); usual.err != nil {
			t.Fatalf("a task below twice the mean ended with %v", usual.err)
		}
		r.memory = 968 * mib
		if r.step(); !usual.shed() {
			t.Error("not cancelled at 94% of the room")
		}
	})
}

func TestReleasedBytesAreNotHeld(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		w := r.serve(get(), func(_ http.ResponseWriter, req *http.Request) {
			AddBytes(req.Context(), 300*mib)
			_ = r.occupy(req.Context(), cost{bytes: -299 * mib})
		})
		AddBytes(context.Background(), 1) // outside a task
		r.memory = 900 * mib
		if r.run(time.Second); w.Code != http.StatusOK {
			t.Errorf("got %d %s", w.Code, w.Body)
		}
		r.wantStat("search_backpressure.search_task.resource_tracker_stats.heap_usage_tracker.current_max_bytes", float64(mib))
	})
}

func TestGarbageOfCancelledTasksIsCollected(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.memory = 750 * mib
		if r.run(time.Second); r.collections > 0 {
			t.Fatal("collected with no cause to expect garbage")
		}
		r.start(cost{bytes: 200 * mib})
		if r.run(time.Second); r.collections != 1 {
			t.Errorf("%d collections after a cancellation, want 1", r.collections)
		}
	})
}

func TestGarbageIsCollectedBeforeItMeetsTheKernelsLimit(t *testing.T) {
	onEitherLimit(t, func(t *testing.T, r *rig) {
		r.memory = 800 * mib
		var most int64
		for range 100 {
			r.garbage = min(r.garbage+5*mib, 190*mib)
			most = max(most, r.garbage)
			r.step()
		}
		if r.soft && r.collections > 0 || !r.soft && most > 100*mib {
			t.Errorf("%d collections, with up to %d MiB of garbage", r.collections, most/mib)
		}
	})
}

func TestCancellationsAreLimitedByBurstRateAndRatio(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		var calls []*call
		for i := range 60 {
			calls = append(calls, r.start(cost{bytes: int64(100-i) << 10}))
		}
		wantShed := func(n int, why string) {
			t.Helper()
			if all, costliest := countShed(calls), countShed(calls[:n]); all != n || costliest != n {
				t.Fatalf("%d cancelled, %d of them among the costliest; want %d %s", all, costliest, n, why)
			}
		}
		r.run(3 * interval)
		wantShed(10, "in a burst")
		r.wantStat("search_backpressure.search_shard_task.cancellation_stats.cancellation_limit_reached_count", 1.0)
		r.run(2*time.Second + interval)
		wantShed(16, "at 3 a second")
		r.arrivals = 55
		r.run(interval)
		wantShed(21, "at a tenth of the completions")
	}, WithSettings(func(s *Settings) { s.Duress.Memory, s.Call.Bytes = 1e-9, 1 }))
}

func TestTaskThatIgnoresItsCancellationIsCountedOnce(t *testing.T) {
	scripted(t, func(_ *testing.T, r *rig) {
		release := make(chan struct{})
		r.serve(get(), func(_ http.ResponseWriter, req *http.Request) {
			AddBytes(req.Context(), 800*mib)
			<-release
		})
		r.run(time.Second)
		const stats = "search_backpressure.search_task."
		r.wantStat(stats+"cancellation_stats.cancellation_count", 1.0)
		r.wantStat(stats+"cancellation_stats.current_count_post_cancel", 1.0)
		close(release)
		r.step()
		r.wantStat(stats+"cancellation_stats.current_count_post_cancel", 0.0)
		r.wantStat(stats+"completion_count", 0.0)
	})
}

func TestFractionalQuotaReadsAsBusy(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		r.cores, r.wait = 0.5, timeSlice
		heavy := r.start(hog)
		for i := range 8 {
			r.load = float64(1 - i/2%2) // runs for 50ms, then is throttled for 50ms
			r.run(interval)
		}
		if !heavy.shed() {
			t.Error("not cancelled")
		}
	})
}

func TestMonitorOnlyCountsAndLetsRun(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		hoarding := r.start(cost{bytes: 1000 * mib})
		r.step()
		r.arrivals = 1
		if refused := r.run(10 * interval); hoarding.err != nil || refused > 0 || r.collections > 0 {
			t.Fatalf("acted: %v, %d refused, %d collections", hoarding.err, refused, r.collections)
		}
		r.wantStat("search_backpressure.mode", "monitor_only")
		r.wantStat("search_backpressure.search_shard_task.cancellation_stats.cancellation_count", 1.0)
		r.wantStat("admission_control.global_memory_usage.transport.rejection_count.search", 10.0)

		if err := r.Update(func(s *Settings) { s.Mode = Enforced }); err != nil {
			t.Fatal(err)
		}
		if r.step(); !hoarding.shed() {
			t.Error("not cancelled once enforced")
		}
	}, WithMode(MonitorOnly))
}

func TestDisabledTracksNothing(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.memory, r.arrivals = 1000*mib, 1
		hoarding := r.start(cost{bytes: 100 * mib})
		if refused := r.run(time.Second); hoarding.err != nil || refused > 0 {
			t.Errorf("acted: %v, %d refused", hoarding.err, refused)
		}
		r.wantStat("search_backpressure.search_shard_task.completion_count", 0.0)
		r.wantStat("admission_control.global_memory_usage.transport.rejection_count.search", 0.0)
	}, WithMode(Disabled))
}

func TestMonitorSleepsUntilATaskBegins(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		r.arrivals = 0
		r.run(idleInterval)
		if next := r.step(); next != idleInterval {
			t.Fatalf("idle, it samples again in %v", next)
		}
		select {
		case <-r.tasks.Alarm.C: // from the first search of all
		default:
		}
		r.start(waiter)
		synctest.Wait()
		if len(r.tasks.Alarm.C) == 0 || r.step() != interval {
			t.Error("a task did not wake it")
		}
	})
}
