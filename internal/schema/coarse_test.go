package schema_test

import (
	"cmp"
	"errors"
	"slices"
	"testing"

	"github.com/otelsearch/otelsearch/internal/schema"
)

func TestOnlyBucketsThatWouldMisleadAreCoarse(t *testing.T) {
	prometheus := []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10}
	for name, c := range map[string]struct {
		bounds  []float64
		seconds float64 // that every call takes
		coarse  bool
	}{
		"ours":                       {schema.Bounds[:], 0.042, false},
		"ours, faster than all":      {schema.Bounds[:], 1e-6, false},
		"Prometheus's":               {prometheus, 0.042, false},
		"Prometheus's, for an index": {prometheus, 0.0002, true},
		"for a web API":              {[]float64{.1, .5, 1, 5, 30, 600}, 0.3, false},
		"for milliseconds":           {[]float64{0, 5, 10, 25, 50, 75, 100}, 0.042, true},
		"for milliseconds, timeouts": {[]float64{0, 5, 10, 25, 50, 75, 100}, 8, true},
		"powers of ten":              {[]float64{.01, .1, 1, 10}, 0.05, true},
		"ending too soon":            {[]float64{.005, .01, .02}, 2, true},
		"none":                       {nil, 0.042, true},
	} {
		counts := make([]uint64, len(c.bounds)+1)
		i, _ := slices.BinarySearch(c.bounds, c.seconds)
		counts[i] = 100
		err := cmp.Or(schema.CheckBounds(c.bounds), schema.CheckMean(c.bounds, counts, 100*c.seconds))
		if errors.Is(err, schema.ErrCoarse) != c.coarse {
			t.Errorf("%s: got %v, want coarse to be %v", name, err, c.coarse)
		}
	}
	if schema.CheckScale(-1) != nil || schema.CheckScale(-2) == nil {
		t.Error("want bounds that grow by 4 to pass, and by 16 to be coarse")
	}
}
