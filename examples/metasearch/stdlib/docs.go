// Package stdlib searches the documentation of Go's standard library, in three
// ways of different quality and cost. It knows nothing of telemetry.
package stdlib

import (
	"strings"

	"github.com/otelsearch/otelsearch/engine"
)

// Site is what every document's URL starts with.
const Site = "https://pkg.go.dev/"

// A Doc documents a package, or one of its exported names.
type Doc struct {
	Title     string // as in "net/http.Client.Do"
	URL       string
	Signature string // as in "func Atoi(s string) (int, error)"
	Synopsis  string // the first sentence of Text
	Text      string // on one line

	// Fame is from 0 to 1, and grows with how much of Go's own source uses the
	// name. Of two equal matches, people want the better known.
	Fame float64
}

// Name returns the title as code spells it, as in "http.Client.Do" or "append".
func (d Doc) Name() string {
	path := strings.Replace(strings.TrimPrefix(d.Title, "builtin."), "/v2", "", 1)
	return path[strings.LastIndexByte(path, '/')+1:]
}

// Result returns d as a hit. Its snippet has two lines: the signature and the synopsis.
func (d Doc) Result(score float64) engine.Result {
	return engine.Result{URL: d.URL, Title: d.Title, Snippet: d.Signature + "\n" + d.Synopsis, Score: score}
}
