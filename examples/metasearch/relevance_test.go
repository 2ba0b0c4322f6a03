package main

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

// top returns the titles of a search's first n results.
func top(t *testing.T, baseURL, query string, n int) (titles []string) {
	t.Helper()
	results := searchAt(t, baseURL, query).Results
	for _, h := range results[:min(len(results), n)] {
		titles = append(titles, h.Title)
	}
	return titles
}

func TestQueriesAsPeopleTypeThem(t *testing.T) {
	base := serve(t, sharedEngines())
	for query, want := range map[string]string{
		"json.Marshal":           "encoding/json.Marshal",
		"append":                 "builtin.append",
		"fmt.Prinln":             "fmt.Println",
		"read a file":            "os.ReadFile",
		"  HTTP.get ":            "net/http.Get",
		"io.EOF":                 "io.EOF",
		"json.unmarshall":        "encoding/json.Unmarshal",
		"sync.Once":              "sync.Once",
		"*os.File":               "os.File",
		"fmt.Printf(":            "fmt.Printf",
		`^strings\.(cut|trim)$`:  "strings.Cut",
		"sha256 checksum":        "crypto/sha256.Sum256",
		"net/http.Client.Do":     "net/http.Client.Do",
		"context with a timeout": "context.WithTimeout",
	} {
		if got := top(t, base, query, 3); !slices.Contains(got, want) {
			t.Errorf("%q: %s is not among %q", query, want, got)
		}
	}
}

func TestExactNameComesFirstAndATypoFindsItToo(t *testing.T) {
	const tries = 100
	base, docs, rng := serve(t, sharedEngines()), sharedDocs(), rand.New(rand.NewPCG(1, 2))
	found := 0
	for range tries {
		d := docs[rng.IntN(len(docs))]
		if got := top(t, base, d.Title, 1); !slices.Equal(got, []string{d.Title}) {
			t.Errorf("%s finds %q", d.Title, got)
		}
		name, i := d.Name(), rng.IntN(len(d.Name()))
		if slices.Contains(top(t, base, name[:i]+name[i+1:], 3), d.Title) {
			found++
		}
	}
	if t.Logf("%d of %d names with a letter missing are in the top three", found, tries); found < tries*85/100 {
		t.Fail()
	}
}

// A request is a query with the titles that would satisfy it.
type request struct {
	query   string
	answers []string
}

func readRequests(name string) (requests []request) {
	for line := range strings.Lines(string(must(os.ReadFile("testdata/" + name + ".tsv")))) {
		if query, answers, ok := strings.Cut(line, "\t"); ok {
			requests = append(requests, request{query, strings.Fields(answers)})
		}
	}
	return requests
}

// Run it with -v for the figures.
func TestPlainRequestsFindTheirAnswer(t *testing.T) {
	base := serve(t, sharedEngines())
	for _, name := range []string{"tuning", "unseen"} {
		requests, found := readRequests(name), 0
		for _, r := range requests {
			if slices.ContainsFunc(top(t, base, r.query, 3), func(title string) bool { return slices.Contains(r.answers, title) }) {
				found++
			}
		}
		// The floor leaves room for another release of Go, whose text differs.
		if t.Logf("%s: %d of %d are in the top three", name, found, len(requests)); found < len(requests)*3/4 {
			t.Fail()
		}
	}
}
