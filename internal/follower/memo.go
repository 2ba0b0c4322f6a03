package follower

import (
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
)

// A memo is what a Follower's last write left in Valkey. It saves round trips,
// and restores the day if Valkey loses it. No count depends on one otherwise.
type memo struct {
	base, totals string
	receipt      store.Receipt
	written      time.Time
}

// A generation of memos ends at this age or size. A memo takes 1 to 2 KB.
const (
	generationLife = 10 * time.Minute
	generationSize = 100_000
)

// memos keeps two generations, and so forgets streams that have gone away.
type memos struct {
	mu         sync.Mutex
	young, old map[streamDay]memo
	born       time.Time // when young was
}

func (ms *memos) get(id store.Stream, day time.Time) memo {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	key := streamDay{id, day.Unix()}
	if m, ok := ms.young[key]; ok {
		return m
	}
	return ms.old[key]
}

func (ms *memos) put(id store.Stream, day time.Time, m memo) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if m.written.Sub(ms.born) > generationLife || len(ms.young) == generationSize {
		ms.young, ms.old, ms.born = map[streamDay]memo{}, ms.young, m.written
	}
	key := streamDay{id, day.Unix()}
	ms.young[key] = m
	delete(ms.old, key)
}
