package task

import (
	"context"
	"sync"
)

// maxOpenStreams bounds the contexts that one caller's context keeps for results
// that stream.
//
// A context that the guard can cancel stays in its parent's memory, at under 1 kB,
// until one of them ends, and nobody says when a stream has been read. Under a parent
// that lives for days they would add up without end. So past this number, a new
// streaming call gets a context that only its caller can end.
const maxOpenStreams = 1024

// openStreams counts the contexts that have outlived their tasks. It does so for each
// caller, so that one that lives for days takes no protection from the others.
type openStreams struct {
	mu       sync.Mutex
	byCaller map[<-chan struct{}]int // by the Done channel of the caller's context
}

func (s *openStreams) full(caller context.Context) bool {
	done := caller.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byCaller[done] >= maxOpenStreams
}

// keep leaves t's context to end with its caller's, and counts it until then if that
// takes memory. A parent that streams is counted for both.
func (s *openStreams) keep(caller context.Context, t *Task) {
	if t.ctx.followCaller() || t.Exempt.Load() || t.Parent != nil && t.Parent.Streams {
		return
	}
	done := caller.Done()
	if done == nil {
		return // a context that cannot end does not keep its children
	}
	s.mu.Lock()
	s.byCaller[done]++
	first := s.byCaller[done] == 1
	s.mu.Unlock()
	if first {
		context.AfterFunc(caller, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.byCaller, done)
		})
	}
}
