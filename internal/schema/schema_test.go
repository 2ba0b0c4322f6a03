package schema_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/schema"
)

func TestCountersFillEachColumnOnce(t *testing.T) {
	var next schema.Column
	for _, c := range schema.Counters {
		if int(c.Width()) > schema.MaxWidth {
			t.Errorf("%s has %d series", c.Name, c.Width())
		}
		if c.Optional() {
			continue
		}
		if c.First != next {
			t.Errorf("%s starts at column %d, want %d", c.Name, c.First, next)
		}
		next += c.Width()
	}
	if next != schema.NumCounts {
		t.Errorf("they fill %d columns, want %d", next, schema.NumCounts)
	}
}

func TestOurOwnBoundsMapToThemselves(t *testing.T) {
	counts := make([]uint64, schema.NumBuckets)
	var want schema.Buckets
	for i := range counts {
		counts[i], want[i] = uint64(i+1), int64(i+1)
	}
	if got := schema.ExplicitBuckets(schema.Bounds[:], counts); got != want {
		t.Errorf("got %v", got)
	}
	if last := schema.FirstBucket(engine.StatusShed) + schema.Column(schema.NumBuckets); last != schema.ReasonColumn(engine.ReasonNone) {
		t.Errorf("buckets end at %d", last)
	}
}

func TestRowsSurvivePacking(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var row, back schema.Row
		for range rng.IntN(50) {
			row[rng.IntN(len(row))] = rng.Int64N(schema.MaxValue) >> rng.IntN(53)
		}
		if err := schema.Unpack(back[:], schema.Pack(row[:])+" 999:1"); err != nil || back != row {
			t.Fatalf("%v came back as %v, %v", row, back, err)
		}
	}
}

func TestTotalsNeverWrap(t *testing.T) {
	if got := schema.Add(math.MaxInt64-1, 5); got != math.MaxInt64 {
		t.Errorf("got %d", got)
	}
}

func FuzzUnpack(f *testing.F) {
	for _, seed := range []string{"", "0:74 7:435", "-1:1", "1:-1", "1", ":", "1:99999999999999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, packed string) {
		var row schema.Row
		_ = schema.Unpack(row[:], packed)
		for c, v := range row {
			if v < 0 {
				t.Errorf("column %d is %d", c, v)
			}
		}
	})
}

func TestBucketOfAgreesWithTheHistogram(t *testing.T) {
	latencies := []time.Duration{0, 1, math.MaxInt64}
	for i := range schema.Bounds {
		latencies = append(latencies, schema.Bound(i)-1, schema.Bound(i), schema.Bound(i)+1)
	}
	for _, latency := range latencies {
		want, _ := slices.BinarySearch(schema.Bounds[:], float64(latency)/float64(time.Second))
		if got := schema.BucketOf(latency); int(got) != want {
			t.Errorf("%v is in bucket %d, want %d", latency, got, want)
		}
	}
}
