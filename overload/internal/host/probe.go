package host

import (
	"errors"
	"os"
	"sync/atomic"
	"time"
)

// probePause separates the trips of a busy probe.
const probePause = 2 * time.Millisecond

// A Probe times the queue that a request waits in before its handler starts.
//
// That queue is in the kernel's poller and in Go's run queues, where no handler
// can see it. The probe sends a byte through a pipe to a goroutine of its own,
// which is woken the same way as one that serves a connection.
//
// Between trips, that goroutine waits on a channel. Waiting on the pipe would stop the
// clock of a user's test under testing/synctest.
type Probe struct {
	r, w  *os.File
	epoch time.Time
	sent  atomic.Int64 // the start of the trip, since epoch; zero between trips, and negative once closed

	begun      chan struct{} // has room for the one trip that can be under way
	quit, done chan struct{}
}

// NewProbe returns a Probe that calls back with the length of each trip, and
// sets out again shortly if back says so.
func NewProbe(back func(wait time.Duration) (again bool)) (*Probe, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &Probe{r: r, w: w, epoch: time.Now(), begun: make(chan struct{}, 1), quit: make(chan struct{}), done: make(chan struct{})}
	go p.run(back)
	return p, nil
}

func (p *Probe) run(back func(time.Duration) bool) {
	defer close(p.done)
	for {
		select {
		case <-p.begun:
		case <-p.quit:
			return
		}
		// Writing from this goroutine would find the byte ready, and skip the queue.
		go func() { _, _ = p.w.Write([]byte{0}) }()
		if _, err := p.r.Read(make([]byte, 1)); err != nil {
			return // the Probe is closed
		}
		wait := p.Age()
		p.sent.Store(0)
		if back(wait) {
			time.AfterFunc(probePause, p.Send)
		}
	}
}

// Send starts a trip, unless one is under way.
func (p *Probe) Send() {
	if p.sent.CompareAndSwap(0, int64(max(time.Since(p.epoch), 1))) {
		p.begun <- struct{}{}
	}
}

// Age returns how long the present trip has lasted, or zero. A goroutine that
// starts to run now was most likely queued first, and has waited at least as long.
func (p *Probe) Age() time.Duration {
	if sent := p.sent.Load(); sent > 0 {
		return time.Since(p.epoch) - time.Duration(sent)
	}
	return 0
}

// Close ends the probe's goroutine.
func (p *Probe) Close() error {
	close(p.quit)
	err := p.w.Close()
	<-p.done
	p.sent.Store(-1)
	return errors.Join(err, p.r.Close())
}
