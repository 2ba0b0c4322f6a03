package follower

import (
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

func TestCacheForgetsStreamsThatHaveGone(t *testing.T) {
	var c cache
	start, alive, gone := time.Now(), store.Stream{Writer: "alive"}, store.Stream{Writer: "gone"}
	c.put(gone, checkpoint{Checkpoint: store.Checkpoint{Base: "b"}}, start)
	for age := time.Duration(0); age < 3*generationLife; age += time.Minute {
		c.put(alive, checkpoint{Checkpoint: store.Checkpoint{Base: "b"}}, start.Add(age))
		if remembered := c.get(gone).Base != ""; !remembered && age <= generationLife {
			t.Fatalf("forgot a stream after only %v", age)
		}
	}
	if c.get(alive).Base == "" || c.get(gone).Base != "" {
		t.Errorf("have %v and %v, want only the living stream", c.current, c.previous)
	}
}

func TestCacheIsBoundedUnderChurn(t *testing.T) {
	var c cache
	now := time.Now()
	for i := range 3 * generationSize {
		c.put(store.Stream{Writer: strconv.Itoa(i)}, checkpoint{}, now)
	}
	if n := len(c.current) + len(c.previous); n > 2*generationSize {
		t.Errorf("have %d entries, want at most %d", n, 2*generationSize)
	}
}

// FuzzBase checks that no stored text makes a Follower panic, and that a base
// reads back as it was written.
func FuzzBase(f *testing.F) {
	day, buckets := time.Unix(0, 0), make([]int64, schema.NumBuckets)
	buckets[3] = 4
	points := []point{{1000, 2000, 0, []int64{5}}, {3000, 4000, 0, []int64{2}}, {900, 2001, schema.FirstBucket(0), buckets}, {1000, 2002, schema.Agreed, []int64{7}}}
	var seed base
	for _, p := range points {
		seed.add(p, day)
	}
	const ofRelease2 = "0|100000001||0:7 35:4 239:7|2000|0||0,1000,2000,0:5;0,2000,2000,0:2;32,-2100,-1999,;239,100,1,;"
	if again, err := parseBase(ofRelease2, day); err != nil || !reflect.DeepEqual(again, seed) || seed.String() != ofRelease2 {
		f.Errorf("the base is stored as %s, and release 2's reads as %s, %v", seed.String(), again.String(), err)
	}
	for _, stored := range []string{seed.String(), "5|7fff|0:3|", "0|0|||0|0||-1,0,0,;", "0|0|||0|0||199,0,0,;999,0,0,;", "0|0|||0|0||0,9,9,;0,-9,-9,;0,1,1,;0,1,1,;"} {
		f.Add(stored)
	}
	f.Fuzz(func(t *testing.T, stored string) {
		b, err := parseBase(stored, day)
		if err != nil {
			return
		}
		for _, p := range points {
			b.add(p, day)
		}
		if again, err := parseBase(b.String(), day); err != nil || again.String() != b.String() {
			t.Errorf("%s reads back as %s, %v", b.String(), again.String(), err)
		}
	})
}
