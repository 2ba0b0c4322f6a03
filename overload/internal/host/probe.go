package host

import (
	"os"
	"sync"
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
// With no trip ahead, that goroutine waits on a channel instead. Waiting on the pipe
// would stop the clock of a user's test under testing/synctest.
type Probe struct {
	r, w  *os.File
	epoch time.Time
	sent  atomic.Int64 // since epoch; zero unless a trip is under way

	mu         sync.Mutex
	resting    bool // the goroutine needs a wake before it reads the pipe
	closed     bool
	wake, done chan struct{}
}

// NewProbe returns a Probe that calls back with the length of each trip, and
// sets out again shortly if back says so.
func NewProbe(back func(wait time.Duration) (again bool)) (*Probe, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &Probe{r: r, w: w, epoch: time.Now(), resting: true, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go func() {
		defer close(p.done)
		defer r.Close()
		for range p.wake {
			// Writing from here would find the byte ready, and skip the queue.
			go p.write()
			p.receive(back)
		}
	}()
	return p, nil
}

// Send starts a trip, unless one is under way.
func (p *Probe) Send() {
	if p.sent.Load() != 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || !p.sent.CompareAndSwap(0, int64(max(time.Since(p.epoch), 1))) {
		return
	}
	if p.resting {
		p.resting = false
		p.wake <- struct{}{}
	} else {
		p.write()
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
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	close(p.wake)
	err := p.w.Close()
	<-p.done
	p.sent.Store(0)
	return err
}

func (p *Probe) write() {
	_, _ = p.w.Write([]byte{0}) // fails only once the Probe is closed
}

// receive ends trips until there is none ahead, or the pipe is closed.
func (p *Probe) receive(back func(time.Duration) bool) {
	for buf := make([]byte, 1); ; {
		if _, err := p.r.Read(buf); err != nil {
			return
		}
		wait := p.Age()
		p.sent.Store(0)
		if back(wait) {
			time.AfterFunc(probePause, p.Send)
		} else if p.rest() {
			return
		}
	}
}

// rest reports whether the goroutine may leave the pipe. It may not if another trip has begun.
func (p *Probe) rest() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resting = p.sent.Load() == 0
	return p.resting
}
