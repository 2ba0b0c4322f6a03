package overload

import (
	"context"
	"errors"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

func TestWrapReturnsWhatTheEngineDid(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		failing := engine.Func(func(_ context.Context, q string) (string, error) { return q, engine.ErrBlocked })
		if got, err := Wrap(r.Guard, "e", failing).Search(t.Context(), "q"); got != "q" || err != engine.ErrBlocked { //nolint:errorlint // the very same
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestCancelledCallIsShedUnlessItSucceeds(t *testing.T) {
	for _, returned := range []error{nil, errors.New("rpc error: code = Canceled")} {
		scripted(t, func(t *testing.T, r *rig) {
			e := Wrap(r.Guard, "e", engine.Func(func(ctx context.Context, _ string) (string, error) {
				_ = r.occupy(ctx, hoarder)
				return "late", returned
			}))
			var wg sync.WaitGroup
			wg.Go(func() {
				if got, err := e.Search(t.Context(), ""); got != "late" || errors.Is(err, engine.ErrShed) != (returned != nil) {
					t.Errorf("the engine returned %v, and the call %q, %v", returned, got, err)
				}
			})
			r.step()
			wg.Wait()
		})
	}
}

// inTask calls f with the context of a task.
func inTask(ctx context.Context, g *Guard, f func(context.Context)) {
	_, _ = Wrap(g, "e", engine.Func(func(ctx context.Context, _ int) (int, error) { f(ctx); return 0, nil })).Search(ctx, 0)
}

func TestTaskContextFollowsItsParentAndItsTask(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		gaveUp := errors.New("gave up")
		for _, askedForDone := range []bool{false, true} {
			parent, cancel := context.WithTimeoutCause(t.Context(), time.Second, gaveUp)
			inTask(parent, r.Guard, func(ctx context.Context) {
				if askedForDone {
					ctx.Done()
				}
				if _, ok := ctx.Deadline(); !ok || ctx.Err() != nil {
					t.Errorf("has a deadline: %v; error: %v", ok, ctx.Err())
				}
				time.Sleep(2 * time.Second)
				if !errors.Is(ctx.Err(), context.DeadlineExceeded) || !errors.Is(context.Cause(ctx), gaveUp) {
					t.Errorf("ended with %v, caused by %v", ctx.Err(), context.Cause(ctx))
				}
				<-ctx.Done()
			})
			cancel()

			var kept context.Context
			inTask(t.Context(), r.Guard, func(ctx context.Context) {
				if kept = ctx; askedForDone {
					ctx.Done()
				}
			})
			if !errors.Is(kept.Err(), context.Canceled) {
				t.Errorf("after its task, the error is %v", kept.Err())
			}
			<-kept.Done()
		}
	})
}

func TestDoneRacingWithTheEndIsClosed(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		var wg sync.WaitGroup
		for range 1000 {
			inTask(t.Context(), r.Guard, func(ctx context.Context) {
				wg.Go(func() { <-ctx.Done() })
				wg.Go(func() { <-ctx.Done() })
			})
		}
		wg.Wait() // synctest fails on a deadlock
	})
}

func TestCallersLabelsAreKept(t *testing.T) {
	// ownLabels returns the labels of the goroutine that takes a profile.
	ownLabels := func() string {
		var profile strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&profile, 1)
		for group := range strings.SplitSeq(profile.String(), "\n\n") {
			if strings.Contains(group, "pprof.writeGoroutine") {
				_, labels, _ := strings.Cut(group, "# labels: ")
				labels, _, _ = strings.Cut(labels, "\n")
				return labels
			}
		}
		return ""
	}
	scripted(t, func(t *testing.T, r *rig) {
		pprof.Do(t.Context(), pprof.Labels("tenant", "a"), func(ctx context.Context) {
			inTask(ctx, r.Guard, func(context.Context) {
				if got := ownLabels(); !strings.Contains(got, `"tenant":"a"`) || !strings.Contains(got, task.Label) {
					t.Errorf("in the call, the labels are %s", got)
				}
			})
			if got := ownLabels(); got != `{"tenant":"a"}` {
				t.Errorf("after the call, the labels are %s", got)
			}
		})
	})
}

func TestAnotherGuardInBetweenDoesNotAdmitTwice(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		other, _ := newGuard(nil)
		other.probe = &rig{}
		inTask(t.Context(), r.Guard, func(ctx context.Context) {
			r.flood()
			inTask(ctx, other, func(ctx context.Context) {
				if _, err := Wrap(r.Guard, "quick", quick).Search(ctx, ""); err != nil {
					t.Error(err)
				}
			})
		})
	})
}

func TestBytesAfterTheEndAreIgnored(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		var kept context.Context
		inTask(t.Context(), r.Guard, func(ctx context.Context) { kept = ctx })
		r.step()
		if AddBytes(kept, 1000*mib); len(r.tasks.Alarm.C) > 0 {
			t.Error("they brought a sample forward")
		}
	})
}
