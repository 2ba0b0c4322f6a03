package engine_test

import (
	"go/build"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/otelsearch/otelsearch/engine"
)

// A corpus is real prose, which comes with every Go installation.
type corpus struct {
	*rand.Rand
	text       []string // word by word
	vocabulary []string
}

func readCorpus(t *testing.T, pattern string) corpus {
	t.Helper()
	var c corpus
	files, _ := filepath.Glob(filepath.Join(build.Default.GOROOT, "src", pattern))
	for _, name := range files {
		file, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		c.text = append(c.text, strings.FieldsFunc(strings.ToLower(string(file)), func(r rune) bool { return r < 'a' || r > 'z' })...)
	}
	if c.text = slices.DeleteFunc(c.text, func(word string) bool { return len(word) == 1 }); len(c.text) == 0 {
		t.Skipf("this Go installation has no %s", pattern)
	}
	c.vocabulary = slices.Compact(slices.Sorted(slices.Values(c.text)))
	return c
}

func (c *corpus) randomWords(n int) (words []string) {
	for range n {
		words = append(words, c.vocabulary[c.IntN(len(c.vocabulary))])
	}
	return words
}

func (c *corpus) passage(n int) []string {
	return slices.Clone(c.text[c.IntN(len(c.text)-n):][:n])
}

// page makes ten results, each with a title of 6 words and a snippet of 24.
func page(words func(n int) []string) (results []engine.Result) {
	for range 10 {
		w := words(30)
		results = append(results, engine.Result{
			Title: strings.Join(w[:6], " "), Snippet: strings.Join(w[6:], " "), URL: "https://www.example.com/" + w[0],
		})
	}
	return results
}

// flagged returns the share of pages that are off topic, for random queries of one length.
func (c *corpus) flagged(length int, answer func(query []string) []engine.Result) float64 {
	const trials = 1000
	n := 0
	for range trials {
		if query := c.randomWords(length); offTopic(strings.Join(query, " "), answer(query)...) {
			n++
		}
	}
	return float64(n) / trials
}

func TestOffTopicOnRealProse(t *testing.T) {
	book, manuals := readCorpus(t, "testdata/Isaac.Newton-Opticks.txt"), readCorpus(t, "*/doc.go")
	// mentioning answers with passages, into each of which it puts some of the words.
	mentioning := func(words []string, chance float64) []engine.Result {
		return page(func(n int) []string {
			passage := manuals.passage(n)
			for _, word := range words {
				if manuals.Float64() < chance {
					passage[manuals.IntN(n)] = word
				}
			}
			return passage
		})
	}
	for name, c := range map[string]struct {
		answer      func(query []string) []engine.Result
		shortest    int
		least, most float64
	}{
		"random words":        {func([]string) []engine.Result { return page(manuals.randomWords) }, 1, 0.95, 1},
		"another subject":     {func([]string) []engine.Result { return page(manuals.passage) }, 1, 0.95, 1},
		"the book's words":    {func([]string) []engine.Result { return page(book.randomWords) }, 2, 0.95, 1},
		"the first word only": {func(q []string) []engine.Result { return mentioning(q[:1], 1) }, 2, 0.9, 1},
		"half of the words":   {func(q []string) []engine.Result { return mentioning(q, 0.5) }, 1, 0, 0.02},
	} {
		book.Rand, manuals.Rand = rand.New(rand.NewPCG(1, 2)), rand.New(rand.NewPCG(3, 4))
		var shares []float64
		for _, length := range []int{1, 2, 3, 4, 6, 8, 12, 20} {
			if length >= c.shortest {
				shares = append(shares, book.flagged(length, c.answer))
			}
		}
		if t.Log(name, shares); slices.Min(shares) < c.least || slices.Max(shares) > c.most {
			t.Errorf("%s: want %v to %v of pages flagged at each query length", name, c.least, c.most)
		}
	}
}

func TestOffTopicOnReportedPages(t *testing.T) {
	for _, c := range load[struct {
		Name, Query string
		Results     []engine.Result
		Want        bool `json:"want_off_topic"`
	}](t, "offtopic.json") {
		if got := offTopic(c.Query, c.Results...); got != c.Want {
			t.Errorf("%s: off topic = %v for %q", c.Name, got, c.Query)
		}
	}
}
