package stdlib

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// synonyms are programmers' words for one thing, with the short forms that Go's
// names use.
var synonyms = [][]string{
	{"delete", "remove", "erase", "drop"},
	{"create", "make", "new", "build", "generate"},
	{"add", "append", "insert", "push"},
	{"parse", "decode", "unmarshal", "deserialize"},
	{"encode", "marshal", "serialize"},
	{"convert", "conversion", "conv", "format", "parse"},
	{"find", "search", "lookup", "index"},
	{"start", "run", "serve", "listen"},
	{"stop", "cancel", "close", "shutdown"},
	{"connect", "connection", "dial"},
	{"check", "report", "test"},
	{"strip", "trim"},
	{"list", "entries"},
	{"size", "length", "len"},
	{"directory", "folder", "dir"},
	{"integer", "int"},
	{"character", "char", "rune"},
	{"date", "time"},
	{"whitespace", "space"},
	{"lowercase", "lower"},
	{"uppercase", "upper"},
	{"temporary", "temp"},
	{"environment", "env"},
	{"arguments", "args"},
	{"random", "rand"},
	{"maximum", "largest", "max"},
	{"minimum", "smallest", "min"},
	{"array", "slice"},
	{"dictionary", "map"},
	{"regex", "regexp"},
}

var synonymsByWord = func() map[string][]string {
	byWord := map[string][]string{}
	for _, group := range synonyms {
		for _, word := range group {
			byWord[word] = append(byWord[word], group...)
			byWord[word+"s"] = byWord[word]
		}
	}
	return byWord
}()

// synonymsOf returns the synonyms of the words in text, each followed by a space.
func synonymsOf(text string) string {
	var all []string
	for word := range wordsIn(text) {
		all = append(all, synonymsByWord[word]...)
	}
	slices.Sort(all)
	return strings.Join(append(slices.Compact(all), ""), " ")
}

var hump = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)

// splitName turns "os.ReadFile" into "os.Read File".
func splitName(s string) string { return hump.ReplaceAllString(s, "$1$3 $2$4") }

// wordsIn yields the words of text in lower case.
func wordsIn(text string) iter.Seq[string] {
	return strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}
