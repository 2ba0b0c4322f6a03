package topic

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// How many letters two words must share for it to be more than chance.
const (
	minStem = 4 // at the start of both
	minTypo = 5 // in a word that may have a typing mistake, or be part of the query's compound
)

// runsTogether reports whether word is the word of text that begins at start, or
// that and its neighbours without their spaces, as "wifi" is "wi fi".
func runsTogether(text []byte, start int, word []byte) bool {
	if startsWithJoined(text[start:], word) {
		return true
	}
	for start > 0 && text[start-1] == ' ' {
		start--
	}
	previous := wordStart(text, start)
	return len(word) > start-previous && startsWithJoined(text[previous:], word)
}

// startsWithJoined reports whether the first words of text, which ends in a space,
// spell word.
func startsWithJoined(text, word []byte) bool {
	for _, b := range text {
		switch {
		case len(word) == 0:
			return b == ' '
		case b == word[0]:
			word = word[1:]
		case b != ' ':
			return false
		}
	}
	return false
}

// wordStart returns where the word that reaches to end begins.
func wordStart(text []byte, end int) int { return bytes.LastIndexByte(text[:end], ' ') + 1 }

// likeness compares two different words. It is 0 for unrelated ones, and otherwise
// the square of the share of letters that they have in common, so that loose
// matches add up only if many results have them.
func likeness(term []byte, letters int, word []byte) float32 {
	wordLetters, stem := utf8.RuneCount(word), commonPrefix(term, word)
	longer, stemLetters := max(letters, wordLetters), utf8.RuneCount(term[:stem])
	var shared int
	switch {
	case isDigit(term[len(term)-1]) && stem < len(term), isDigit(term[0]) && isDigit(word[len(word)-1]): // another number
	case letters >= minTypo && oneTypoApart(term[stem:], word[stem:]):
		shared = longer - 1
	case stemLetters >= minStem,
		stemLetters == minStem-1 && (stem == len(term) || isEnding(term[stem:]) && isEnding(word[stem:])):
		shared = stemLetters
	case (letters >= minStem || isSemitic(term)) && bytes.Contains(word, term):
		shared = letters
	case (wordLetters >= minTypo || isSemitic(word) && wordLetters >= minStem-1) && bytes.Contains(term, word):
		shared = wordLetters
	}
	if shared == 0 || isStopWord(word) {
		return 0
	}
	share := float32(shared) / float32(longer)
	return share * share
}

// isEnding reports whether a short word may differ by this from its other forms,
// as "cats" does from "cat", and "цена" from "цены".
func isEnding(rest []byte) bool {
	r, size := utf8.DecodeRune(rest)
	return size == len(rest) && (r >= utf8.RuneSelf || strings.ContainsRune("aeiouys", r))
}

// isSemitic knows Hebrew and Arabic, which join articles and prepositions to the
// start of even short words.
func isSemitic(word []byte) bool {
	r, _ := utf8.DecodeRune(word)
	return 0x0590 <= r && r <= 0x06ff
}

// commonPrefix returns the length in bytes of the letters that start both a and b.
func commonPrefix(a, b []byte) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	for n < len(a) && !utf8.RuneStart(a[n]) {
		n--
	}
	return n
}

// oneTypoApart reports whether a and b, which differ in their first letter, are
// the same but for that letter being changed, added, left out or swapped.
func oneTypoApart(a, b []byte) bool {
	_, i := utf8.DecodeRune(a)
	_, j := utf8.DecodeRune(b)
	if bytes.Equal(a[i:], b[j:]) || bytes.Equal(a[i:], b) || bytes.Equal(a, b[j:]) {
		return true
	}
	return len(a) == len(b) && len(a) >= i+j &&
		bytes.Equal(a[:i], b[j:i+j]) && bytes.Equal(b[:j], a[i:i+j]) && bytes.Equal(a[i+j:], b[i+j:])
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }
