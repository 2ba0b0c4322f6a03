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
type Probe struct {
	r, w  *os.File
	epoch time.Time
	sent  atomic.Int64 // since epoch; zero unless a trip is under way

	wanted, quit chan struct{}
	wg           sync.WaitGroup
}

// NewProbe returns a Probe that calls back with the length of each trip, and
// sets out again shortly if back says so.
func NewProbe(back func(wait time.Duration) (again bool)) (*Probe, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &Probe{r: r, w: w, epoch: time.Now(), wanted: make(chan struct{}, 1), quit: make(chan struct{})}
	p.wg.Go(func() {
		defer r.Close()
		// With no trip to make, wait on a channel. A goroutine that waits on a pipe
		// would stop the clock of a user's test under testing/synctest.
		for {
			select {
			case <-p.wanted:
				p.travel(back)
			case <-p.quit:
				return
			}
		}
	})
	return p, nil
}

// Send asks for a trip, unless one is under way.
func (p *Probe) Send() {
	if p.sent.Load() != 0 {
		return
	}
	select {
	case p.wanted <- struct{}{}:
	default:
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
	close(p.quit)
	err := p.w.Close()
	p.wg.Wait()
	return err
}

// travel makes trips for as long as back asks for another. Some other goroutine must
// write each byte: if this one did, it would find the byte ready and skip the queue.
func (p *Probe) travel(back func(time.Duration) bool) {
	go p.write()
	for buf := make([]byte, 1); ; time.AfterFunc(probePause, p.write) {
		if _, err := p.r.Read(buf); err != nil { // closed
			return
		}
		wait := p.Age()
		p.sent.Store(0)
		if !back(wait) {
			return
		}
	}
}

func (p *Probe) write() {
	p.sent.Store(int64(max(time.Since(p.epoch), 1)))
	if _, err := p.w.Write([]byte{0}); err != nil { // closed
		p.sent.Store(0)
	}
}
