package callpath

import (
	"sync"

	"github.com/otelsearch/otelsearch/internal/record"
)

// Deferred is the work that waits until a fan-out or a chain is done with a call.
// Wrap defers two things. A refusal is counted only then, since the search may yet
// ask again and queue. And only a call that still runs then is watched for the end
// of its context, which spares every healthy call that cost.
//
// It is safe for concurrent use. A nil Deferred does its work at once.
type Deferred struct {
	mu   sync.Mutex
	work func()
	ran  bool

	awaited record.Hold
}

// Hold returns the call's hold, which Wrap releases as the call reaches it. It is nil if d is.
func (d *Deferred) Hold() *record.Hold {
	if d == nil {
		return nil
	}
	return &d.awaited
}

// Add has Run call f, or calls f now if Run has been called.
func (d *Deferred) Add(f func()) {
	if d == nil || !d.keep(f) {
		f()
	}
}

func (d *Deferred) keep(f func()) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch earlier := d.work; {
	case d.ran:
		return false
	case earlier == nil:
		d.work = f
	default:
		d.work = func() { earlier(); f() }
	}
	return true
}

// Run does the work.
func (d *Deferred) Run() {
	if work := d.take(); work != nil {
		work()
	}
}

// Drop is Run without the work so far.
func (d *Deferred) Drop() { d.take() }

func (d *Deferred) take() (work func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	work, d.work, d.ran = d.work, nil, true
	return work
}
