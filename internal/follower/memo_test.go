package follower

import (
	"strconv"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
)

func TestMemosForgetStreamsThatHaveGone(t *testing.T) {
	var ms memos
	day, alive, gone := time.Now(), store.Stream{Writer: "alive"}, store.Stream{Writer: "gone"}
	ms.put(gone, day, memo{base: "b", written: day})
	for age := time.Duration(0); age < 3*generationLife; age += time.Minute {
		ms.put(alive, day, memo{base: "b", written: day.Add(age)})
		if remembered := ms.get(gone, day).base != ""; !remembered && age <= generationLife {
			t.Fatalf("forgot a stream after only %v", age)
		}
	}
	if ms.get(alive, day).base == "" || ms.get(gone, day).base != "" {
		t.Errorf("have %v and %v, want only the living stream", ms.young, ms.old)
	}
}

func TestMemosAreBoundedUnderChurn(t *testing.T) {
	var ms memos
	now := time.Now()
	for i := range 3 * generationSize {
		ms.put(store.Stream{Writer: strconv.Itoa(i)}, now, memo{written: now})
	}
	if n := len(ms.young) + len(ms.old); n > 2*generationSize {
		t.Errorf("have %d memos, want at most %d", n, 2*generationSize)
	}
}
