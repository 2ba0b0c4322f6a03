package watch

import "runtime/debug"

// backlog is how many refreshes' changes may wait for one OnChange function. It
// bounds the memory that a function which never returns can hold.
const backlog = 1024

// listen has f hear of each change, on a goroutine of its own. Its alarms stay in
// this process, so each replica's functions hear of every change.
func (w *Watcher) listen(f func(Change)) {
	t, told, queue := &tracker{wake: w.Wake}, alarms{}, make(chan []Change, backlog)
	w.audiences = append(w.audiences, func(s *Snapshot) {
		var changes []Change
		t.update(told, s, func(_ string, c Change) { changes = append(changes, c) })
		if len(changes) > 0 && !offer(queue, changes) {
			w.log.Error("dropped changes, because an OnChange function is stuck", "changes", len(changes))
		}
	})
	go func() {
		for {
			select {
			case changes := <-queue:
				for _, c := range changes {
					w.call(f, c)
				}
			case <-w.ctx.Done():
				return
			}
		}
	}()
}

// call keeps a panic in f from ending a process that is serving searches.
func (w *Watcher) call(f func(Change), c Change) {
	defer func() {
		if v := recover(); v != nil {
			w.log.Error("an OnChange function panicked", "panic", v, "stack", string(debug.Stack()))
		}
	}()
	if w.ctx.Err() == nil {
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
