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

// Run it with -v for the figures.
func TestRelevance(t *testing.T) { checkRelevance(t, serve(t, sharedEngines())) }

// checkRelevance holds the plain server and the demo to the same floors. They
// leave room for another release of Go, whose text differs.
func checkRelevance(t *testing.T, base string) {
	t.Run("queries as people type them", func(t *testing.T) { checkTypedQueries(t, base) })
	t.Run("other languages", func(t *testing.T) { checkOtherLanguages(t, base) })
	t.Run("names and typos", func(t *testing.T) { checkNames(t, base) })
	t.Run("plain requests", func(t *testing.T) { checkRequests(t, base) })
}

func checkTypedQueries(t *testing.T, base string) {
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
		"time.Pares":             "time.Parse",
		"time.Monday":            "time.Monday",    // its group has no comment
		"syscall.Getpid":         "syscall.Getpid", // nor has this function
		"如何使用 fmt.Println":       "fmt.Println",
		"base64编码":               "encoding/base64",
	} {
		if got := top(t, base, query, 3); !slices.Contains(got, want) {
			t.Errorf("%q: %s is not among %q", query, want, got)
		}
	}
}

// The documentation is in English, so any result would be unrelated.
func checkOtherLanguages(t *testing.T, base string) {
	for _, query := range []string{"读取文件", "字符串 排序", "ファイルを読む", "日本の天気", "파일 읽기", "да", "อ่านไฟล์", "水"} {
		if got := top(t, base, query, 3); len(got) > 0 {
			t.Errorf("%q finds %q", query, got)
		}
	}
}

func checkNames(t *testing.T, base string) {
	const tries = 100
	docs, rng := sharedDocs(), rand.New(rand.NewPCG(1, 2))
	found := map[string]int{}
	for range tries {
		d := docs[rng.IntN(len(docs))]
		if got := top(t, base, d.Title, 1); !slices.Equal(got, []string{d.Title}) {
			t.Errorf("%s finds %q", d.Title, got)
		}
		name, i := d.Name(), rng.IntN(len(d.Name())-1)
		for kind, typo := range map[string]string{
			"a letter missing":    name[:i] + name[i+1:],
			"two letters swapped": name[:i] + name[i+1:i+2] + name[i:i+1] + name[i+2:],
		} {
			if slices.Contains(top(t, base, typo, 3), d.Title) {
				found[kind]++
			}
		}
	}
	if t.Logf("of %d names, these are in the top three: %v", tries, found); min(found["a letter missing"], found["two letters swapped"]) < tries*85/100 {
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

func checkRequests(t *testing.T, base string) {
	for _, name := range []string{"tuning", "unseen"} {
		requests, found := readRequests(name), 0
		for _, r := range requests {
			if slices.ContainsFunc(top(t, base, r.query, 3), func(title string) bool { return slices.Contains(r.answers, title) }) {
				found++
			}
		}
		if t.Logf("%s: %d of %d are in the top three", name, found, len(requests)); found < len(requests)*3/4 {
			t.Fail()
		}
	}
}
