package follower

import (
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
)

// A checkpoint is what a stream's latest write left in the ledger. The zero
// value stands for none.
type checkpoint struct {
	day     time.Time
	base    string // in its stored form
	receipt store.Receipt

	saved time.Time // when this Follower stored it; zero if another did
}

// String returns the stored form: the day's start, the receipt and the base.
func (c checkpoint) String() string {
	return strconv.FormatInt(c.day.Unix(), 10) + "|" + c.receipt.String() + "|" + c.base
}

// parseCheckpoint reads what String wrote, and takes anything else for none.
func parseCheckpoint(stored string) checkpoint {
	day, rest, _ := strings.Cut(stored, "|")
	receipt, base, _ := strings.Cut(rest, "|")
	unix, err := strconv.ParseInt(day, 10, 64)
	if err != nil {
		return checkpoint{}
	}
	c := checkpoint{day: time.Unix(unix, 0), base: base, receipt: store.ParseReceipt(receipt)}
	if _, err := parseBase(c.base, c.day); err != nil {
		return checkpoint{}
	}
	return c
}

// isAheadOf reports whether c has seen more of a stream than other has.
func (c checkpoint) isAheadOf(other checkpoint) bool {
	if !c.day.Equal(other.day) {
		return c.day.After(other.day)
	}
	return c.progress() > other.progress()
}

// progress returns a number that grows whenever the stream's totals do.
func (c checkpoint) progress() (sum float64) {
	b, _ := parseBase(c.base, c.day) // a damaged base has made none
	for _, total := range b.lifetime {
		sum += float64(total)
	}
	return sum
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
	began             time.Time // when the current generation did
}

func (c *cache) get(id store.Stream) checkpoint {
	c.mu.Lock()
	defer c.mu.Unlock()
	if latest, ok := c.current[id]; ok {
		return latest
	}
	return c.previous[id]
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
