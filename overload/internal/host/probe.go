package host

import (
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
type Probe struct {
	r, w  *os.File
	epoch time.Time
	sent  atomic.Int64 // since epoch; zero unless a trip is under way
	done  chan struct{}
}

// NewProbe returns a Probe that calls back with the length of each trip, and
// sets out again shortly if back says so.
func NewProbe(back func(wait time.Duration) (again bool)) (*Probe, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &Probe{r: r, w: w, epoch: time.Now(), done: make(chan struct{})}
	go p.receive(back)
	return p, nil
}

// Send starts a trip, unless one is under way.
func (p *Probe) Send() {
	if p.sent.CompareAndSwap(0, int64(max(time.Since(p.epoch), 1))) {
		if _, err := p.w.Write([]byte{0}); err != nil { // closed
			p.sent.Store(0)
		}
	}
}

// Age returns how long the present trip has lasted, or zero. A goroutine that
// starts to run now was most likely queued first, and has waited at least as long.
func (p *Probe) Age() time.Duration {
	sent := p.sent.Load()
	if sent == 0 {
		return 0
	}
	return time.Since(p.epoch) - time.Duration(sent)
}

// Close ends the probe's goroutine.
func (p *Probe) Close() error {
	err := p.w.Close()
	<-p.done
	return err
}

func (p *Probe) receive(back func(time.Duration) bool) {
	defer close(p.done)
	defer p.r.Close()
	for buf := make([]byte, 1); ; {
		if _, err := p.r.Read(buf); err != nil {
			return
		}
		wait := p.Age()
		p.sent.Store(0)
		if back(wait) {
			// Sending from here would find the byte ready, and skip the queue.
			time.AfterFunc(probePause, p.Send)
		}
	}
}
