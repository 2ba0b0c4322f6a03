package fusion

import (
	"cmp"
	"flag"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/otelsearch/otelsearch/engine"
)

var (
	runsDir = flag.String("runs", "", "`directory` of collections; without it, the tests that need them are skipped")
	only    = flag.String("collections", "*", "`pattern` for the names of the collections to use")
	trials  = flag.Int("trials", 100, "random groups of engines from each collection")
	seed    = flag.Uint64("seed", 2027, "seed of the simulation")
)

// depth is how many results each engine returns, and how many hits are shown and judged.
const depth = 10

// A collection is a set of judged queries, and what some systems returned for them.
type collection struct {
	name     string
	queries  []string                  // those with a relevant document
	grades   map[string]map[string]int // by query and document
	topGrade int
	runs     []run
}

// A run holds one system's top results for each query.
type run map[string][]engine.Result

func collections(t *testing.T) (all []*collection) {
	if *runsDir == "" {
		t.Skip("needs -runs")
	}
	for _, qrels := range glob(t, *runsDir, *only, "qrels.txt") {
		dir := filepath.Dir(qrels)
		c := &collection{name: filepath.Base(dir), grades: map[string]map[string]int{}}
		for _, f := range rows(t, qrels, 4) {
			if query, grade := f[0], int(number(t, f[3])); grade > 0 {
				if c.grades[query] == nil {
					c.grades[query] = map[string]int{}
				}
				c.grades[query][f[2]], c.topGrade = grade, max(c.topGrade, grade)
			}
		}
		c.queries = slices.Sorted(maps.Keys(c.grades))
		for _, path := range glob(t, dir, "runs", "*.txt") {
			c.runs = append(c.runs, readRun(t, path))
		}
		all = append(all, c)
	}
	return all
}

func readRun(t *testing.T, path string) run {
	r, lines := run{}, rows(t, path, 6)
	slices.SortStableFunc(lines, func(a, b []string) int { return cmp.Compare(number(t, a[3]), number(t, b[3])) })
	for _, f := range lines {
		if len(r[f[0]]) < depth {
			r[f[0]] = append(r[f[0]], engine.Result{URL: f[2], Score: number(t, f[4])})
		}
	}
	return r
}

func glob(t *testing.T, pattern ...string) []string {
	paths, err := filepath.Glob(filepath.Join(pattern...))
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing matches %s (%v)", filepath.Join(pattern...), err)
	}
	return paths
}

func rows(t *testing.T, path string, width int) (all [][]string) {
	text, err := os.ReadFile(path)
	check(t, err)
	for line := range strings.Lines(string(text)) {
		if all = append(all, strings.Fields(line)); len(all[len(all)-1]) != width {
			t.Fatalf("%s:%d does not have %d columns", path, len(all), width)
		}
	}
	return all
}

func number(t *testing.T, s string) float64 {
	n, err := strconv.ParseFloat(s, 64)
	check(t, err)
	return n
}

func check(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// ndcg returns a ranker's mean nDCG@10 over queries, in points, with trec_eval's linear gain.
func (c *collection) ndcg(queries []string, rank func(query string) []engine.Result) float64 {
	var sum float64
	for _, query := range queries {
		var grades []int
		for _, r := range rank(query) {
			grades = append(grades, c.grades[query][r.URL])
		}
		ideal := slices.Sorted(maps.Values(c.grades[query]))
		slices.Reverse(ideal)
		sum += dcg(grades) / dcg(ideal)
	}
	return 100 * sum / float64(len(queries))
}

func dcg(grades []int) (sum float64) {
	for i, grade := range grades[:min(len(grades), depth)] {
		sum += float64(grade) / math.Log2(float64(i+2))
	}
	return sum
}
