package stdlib

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/otelsearch/otelsearch/engine"
)

func TestScanStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := NewScan([]Doc{{Title: "io"}}).Search(ctx, engine.Query{Text: "io"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
}

func FuzzCompileLowerIgnoresCase(f *testing.F) {
	for _, expr := range []string{"ReadFile", `^OS\.`, `[A-F]ile$`, `\S+\W\D`, `(Get|READ)f`, "(", "[^R]ead"} {
		f.Add(expr, "os.ReadFile\nReadFile reads the named file.")
	}
	f.Fuzz(func(t *testing.T, expr, text string) {
		got, err := compileLower(expr)
		// An expression's own flags may undo (?i), and few other scripts have a simple case.
		if err != nil || strings.Contains(expr, "(?") || strings.ContainsFunc(expr+text, func(r rune) bool { return r > unicode.MaxASCII }) {
			return
		}
		want := regexp.MustCompile("(?im)" + expr).MatchString(text)
		if got.MatchString(strings.ToLower(text)) != want {
			t.Errorf("%#q in %q: want %v", expr, text, want)
		}
	})
}
