package stdlib

import (
	"bytes"
	"math"
	"strings"
	"unicode"
)

// addMentions adds each word of source that looks like "pkg.Name". That is much
// quicker than to parse and check every test, and near enough.
func addMentions(mentions map[string]bool, source []byte) {
	isBreak := func(r rune) bool { return r != '.' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for word := range bytes.FieldsFuncSeq(source, isBreak) {
		if dot := bytes.IndexByte(word, '.'); dot > 0 && dot+1 < len(word) && unicode.IsUpper(rune(word[dot+1])) && !mentions[string(word)] {
			mentions[string(word)] = true
		}
	}
}

// rateFame sets each document's fame from the number of packages that mention it.
// A name that is deprecated or has no comment gets none, since it is seldom the
// one to recommend.
func rateFame(docs []Doc, mentions []map[string]bool) {
	users := map[string]int{}
	for _, names := range mentions {
		for name := range names {
			users[name]++
		}
	}
	for i, d := range docs {
		n := float64(users[d.Name()])
		switch parts := strings.Split(d.Name(), "."); {
		case strings.HasPrefix(d.Title, "builtin."):
			n = float64(len(mentions)) / 4
		case len(parts) == 3:
			// A method's calls do not name its type, so it gets a part of the type's users.
			n = float64(users[parts[0]+"."+parts[1]]) / 8
		}
		if d.Text != "" && !strings.Contains(d.Text, "Deprecated: ") {
			docs[i].Fame = math.Log1p(n) / math.Log1p(float64(len(mentions)))
		}
	}
}
