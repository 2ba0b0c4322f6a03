package follower

import (
	"cmp"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
)

// A checkpoint is a store.Checkpoint in memory.
type checkpoint struct {
	store.Checkpoint
	saved time.Time // when this Follower stored it; zero if it has not
}

// A generation of the cache ends at this age or size. An entry takes 1 to 3 KB.
const (
	generationLife = 10 * time.Minute
	generationSize = 100_000
)

// A cache holds each stream's latest checkpoint. It keeps two generations, and
// so forgets streams that have gone away.
type cache struct {
	mu                sync.Mutex
	current, previous map[store.Stream]checkpoint
	began             time.Time // the start of the current generation
}

func (c *cache) get(id store.Stream) checkpoint {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.current[id], c.previous[id])
}

func (c *cache) put(id store.Stream, latest checkpoint, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.began) > generationLife || len(c.current) == generationSize {
		c.current, c.previous, c.began = map[store.Stream]checkpoint{}, c.current, now
	}
	c.current[id] = latest
	delete(c.previous, id)
}
