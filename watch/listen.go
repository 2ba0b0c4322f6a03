package watch

import (
	"context"
	"log/slog"
	"runtime/debug"
	"time"
)

// backlog is how many refreshes' changes may wait for one OnChange function. It
// bounds the memory that a function which never returns can hold.
const backlog = 1024

// listeners are the OnChange functions. Their alarms stay in this process, so each
// replica's functions hear of every change.
type listeners struct {
	tracker tracker
	told    alarms
	queues  []chan []Change
	log     *slog.Logger
}

// startListeners gives each function a goroutine, which ends with ctx.
func startListeners(ctx context.Context, onChange []func(Change), log *slog.Logger) *listeners {
	l := &listeners{told: alarms{}, log: log}
	for _, f := range onChange {
		queue := make(chan []Change, backlog)
		l.queues = append(l.queues, queue)
		go func() {
			for {
				select {
				case changes := <-queue:
					for _, c := range changes {
						l.call(ctx, f, c)
					}
				case <-ctx.Done():
					return
				}
			}
		}()
	}
	return l
}

// update queues the changes that s completes, and reports whether more are on hold.
func (l *listeners) update(s *Snapshot, now time.Time) (holding bool) {
	if len(l.queues) == 0 {
		return false
	}
	var changes []Change
	l.tracker.update(l.told, s, now, func(_ string, c Change) { changes = append(changes, c) })
	for _, queue := range l.queues {
		if len(changes) > 0 && !offer(queue, changes) {
			l.log.Error("dropped changes, because an OnChange function is stuck", "changes", len(changes))
		}
	}
	return len(l.tracker.holds) > 0
}

// call keeps a panic in f from ending a process that is serving searches.
func (l *listeners) call(ctx context.Context, f func(Change), c Change) {
	defer func() {
		if v := recover(); v != nil {
			l.log.Error("an OnChange function panicked", "panic", v, "stack", string(debug.Stack()))
		}
	}()
	if ctx.Err() == nil {
		f(c)
	}
}

// offer sends v unless the channel is full.
func offer[T any](to chan<- T, v T) bool {
	select {
	case to <- v:
		return true
	default:
		return false
	}
}
