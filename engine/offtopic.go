package engine

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// The bounds on the work of [OffTopic].
const (
	topResults   = 10
	maxTerms     = 32
	maxQueryText = 512  // bytes
	maxFieldText = 1024 // bytes of a title, snippet or URL

	// stemLength is how many letters of a word must match. It is short enough to
	// let most endings, and most typing mistakes, go by.
	stemLength = 4
)

// OffTopic reports whether none of the top ten of n results mentions any term
// of the query. It calls result(i) for as few of them as it can, best first,
// and reads the Title, Snippet and URL; put a result's own text in any of them.
//
// It would rather miss garbage than accuse a good answer. A term is mentioned
// wherever its first four letters appear, in any case and with or without
// accents; in scripts such as Chinese and Thai, any two adjacent characters
// count. It reports false when there is nothing to compare: no results, no
// text in them, or no term in the query.
//
// It reads 32 terms of the query and the first 1,024 bytes of each field, and
// does not allocate.
func OffTopic(query string, n int, result func(i int) Result) bool {
	if n <= 0 {
		return false
	}
	var t terms
	if t.parse(clip(query, maxQueryText)); t.n == 0 {
		return false
	}
	hasText := false
	for i := range min(n, topResults) {
		r := result(i)
		if t.in(r.Title) || t.in(r.Snippet) || t.in(strings.TrimPrefix(r.URL, "http")) {
			return false
		}
		// A URL may vouch for a result, but is often only an id.
		hasText = hasText || r.Title != "" || r.Snippet != ""
	}
	return hasText
}

// A gram is the last four letters read, folded, in 16 bits each.
type gram uint64

func (g gram) push(r rune) gram { return g<<16 | gram(uint16(r)) }

// terms holds what to look for.
type terms struct {
	n     int
	stems [maxTerms]gram
	sizes [maxTerms]uint8 // in letters
	last  [256]bool       // by the low byte of a stem's last letter
}

func (t *terms) parse(query string) {
	var stem gram
	var size int // letters in the current word
	var dense bool
	for _, r := range query {
		if r = fold(r); r == ignored {
			continue
		}
		if r == separator || isDense(r) != dense {
			t.endWord(stem, size, dense)
			stem, size, dense = 0, 0, isDense(r)
		}
		if r == separator {
			continue
		}
		if size++; dense || size <= stemLength {
			stem = stem.push(r)
		}
		if dense && size >= 2 {
			t.add(stem, 2)
		}
	}
	t.endWord(stem, size, dense)
}

func (t *terms) endWord(stem gram, size int, dense bool) {
	// A dense word is already in as pairs. Elsewhere one letter is no term.
	if dense && size == 1 || !dense && size > 1 && !isStopWord(stem, size) {
		t.add(stem, min(size, stemLength))
	}
}

func (t *terms) add(stem gram, size int) {
	if t.n < maxTerms {
		t.stems[t.n], t.sizes[t.n], t.last[uint8(stem)] = stem, uint8(size), true
		t.n++
	}
}

// in reports whether text mentions a term.
func (t *terms) in(text string) bool {
	var g gram
	for _, r := range clip(text, maxFieldText) {
		if r < utf8.RuneSelf {
			r = rune(foldedASCII[r])
		} else if r = fold(r); r == ignored {
			continue
		}
		if g = g.push(r); t.last[uint8(r)] && t.ends(g) {
			return true
		}
	}
	return false
}

// ends reports whether g ends in a stem. A short Latin stem must also start a
// word, or "go" would be found in "algorithm".
func (t *terms) ends(g gram) bool {
	for i, stem := range t.stems[:t.n] {
		bits := 16 * t.sizes[i]
		if (g^stem)<<(64-bits) == 0 {
			if before := uint16(g >> bits); uint16(stem) >= utf8.RuneSelf || before < 'a' || before > 'z' {
				return true
			}
		}
	}
	return false
}

// isStopWord knows the English words that any English text would match.
func isStopWord(stem gram, size int) bool {
	if size > stemLength || stem&0xff80ff80ff80ff80 != 0 {
		return false
	}
	word := [...]byte{byte(stem >> 48), byte(stem >> 32), byte(stem >> 16), byte(stem)}
	switch string(word[stemLength-size:]) {
	case "an", "and", "are", "as", "at", "be", "by", "do", "for", "from", "how", "in", "is", "it",
		"not", "of", "on", "or", "that", "the", "to", "was", "what", "who", "why", "with":
		return true
	}
	return false
}

// isDense reports whether r belongs to a script that does not put spaces
// between words, or, as in Korean, packs a syllable into each character.
func isDense(r rune) bool {
	return r >= 0x0e00 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana,
		unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan) || r == 'ー'
}

// What fold makes of characters that are not part of a term.
const (
	separator = 0
	ignored   = -1
)

// fold maps a letter or digit to one form for all of its cases and accents.
func fold(r rune) rune {
	switch {
	case r < utf8.RuneSelf:
		return rune(foldedASCII[r])
	case r >= 'À' && r <= 'ſ' && unaccented[r-'À'] != '.':
		return rune(unaccented[r-'À'])
	case r >= '一' && r <= '鿿', r >= '가' && r <= '힣': // most Chinese and Korean; spares the searches below
		return r
	case r >= '！' && r <= '～': // full-width ASCII
		return rune(foldedASCII[r-'！'+'!'])
	case unicode.IsLetter(r), unicode.IsDigit(r):
		return plainLetter(unicode.ToLower(unicode.ToUpper(r)))
	case unicode.IsMark(r), unicode.Is(unicode.Cf, r):
		return ignored
	default:
		return separator
	}
}

// plainLetter covers the Greek and Cyrillic marks that people leave out.
func plainLetter(r rune) rune {
	if r >= 'ά' && r <= 'ώ' || r == 'ё' {
		const marked, plain = "άέήίόύώё", "αεηιουωе"
		if i := strings.IndexRune(marked, r); i >= 0 {
			r, _ = utf8.DecodeRuneInString(plain[i:])
		}
	}
	return r
}

// unaccented holds the plain letter of each character from À to ſ, or a dot.
const unaccented = "aaaaaaaceeeeiiiidnooooo.ouuuuy.saaaaaaaceeeeiiiidnooooo.ouuuuy.y" +
	"aaaaaaccccccccddddeeeeeeeeeegggggggghhhhiiiiiiiiiiiijjkkkllllllllll" +
	"nnnnnnnnnoooooooorrrrrrssssssssttttttuuuuuuuuuuuuwwyyyzzzzzzs"

var foldedASCII = func() (table [utf8.RuneSelf]byte) {
	for r := range rune(utf8.RuneSelf) {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			table[r] = byte(unicode.ToLower(r))
		}
	}
	return table
}()

func clip(s string, n int) string { return s[:min(len(s), n)] }
