package schema

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// Bounds are the latency buckets' inclusive upper bounds, in seconds. One more
// bucket holds everything slower. They reach from an index in memory to a slow
// web API, and are part of the stored format.
var Bounds = [...]float64{
	0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075,
	0.1, 0.15, 0.25, 0.35, 0.5, 0.75, 1, 1.5, 2.5, 5, 10, 30,
}

// Bound returns Bounds[i] as a duration.
func Bound(i int) time.Duration { return time.Duration(math.Round(Bounds[i] * float64(time.Second))) }

// NumBuckets is the number of latency buckets.
const NumBuckets = len(Bounds) + 1

// Buckets counts calls by latency.
type Buckets [NumBuckets]int64

// FirstBucket returns the column of a status's fastest bucket. Each status has
// buckets of its own because its histogram point may travel alone.
func FirstBucket(s engine.Status) Column { return firstBucket + Column(s)*Column(NumBuckets) }

// BucketOf returns how far from FirstBucket a latency is counted. It must not be
// negative.
func BucketOf(latency time.Duration) Column {
	i := firstBucketByBits[bits.Len64(uint64(latency))]
	for latency > upperBounds[i] {
		i++
	}
	return Column(i)
}

// BucketOf runs on every call. It starts from the first bucket that a number of
// that many bits can fall in, and so takes two steps at most.
var upperBounds, firstBucketByBits = func() (upper [NumBuckets]time.Duration, first [65]uint8) {
	for i := range Bounds {
		upper[i] = Bound(i)
	}
	upper[len(Bounds)] = math.MaxInt64
	for n := 1; n < 64; n++ {
		i, _ := slices.BinarySearch(upper[:], 1<<(n-1))
		first[n] = uint8(i)
	}
	return upper, first
}()

// ExplicitBuckets maps a histogram point to the stored buckets. Bounds other
// than ours, which a view may set, are placed by their midpoints.
func ExplicitBuckets(bounds []float64, counts []uint64) (b Buckets) {
	if len(bounds) == 0 || len(counts) != len(bounds)+1 {
		return b
	}
	lower := 0.0
	for i, upper := range bounds {
		b.add((lower+upper)/2, counts[i])
		lower = upper
	}
	b.add(math.Nextafter(lower, math.Inf(1)), counts[len(bounds)])
	return b
}

// ExponentialBuckets maps an exponential histogram point to the stored buckets.
func ExponentialBuckets(scale, offset int32, zeros uint64, counts []uint64) (b Buckets) {
	b.add(0, zeros)
	for i, n := range counts {
		b.add(math.Exp2(math.Ldexp(float64(offset)+float64(i)+0.5, -int(scale))), n)
	}
	return b
}

func (b *Buckets) add(seconds float64, n uint64) {
	if n > 0 {
		i, _ := slices.BinarySearch(Bounds[:], seconds)
		b[i] = Add(b[i], int64(min(n, MaxValue)))
	}
}
