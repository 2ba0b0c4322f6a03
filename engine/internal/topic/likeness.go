package topic

import (
	"bytes"
	"unicode/utf8"
)

// How many letters two words must share for it to be more than chance.
const (
	minStem = 4 // at the start of both
	minTypo = 5 // in a word that may have a typing mistake, or be part of the query's compound
)

// likeness is 1 for the same word, and 0 for unrelated ones. In between it is the
// square of the share of letters that they have in common, so that loose
// matches add up only if many results have them.
func likeness(term []byte, letters int, word []byte) float32 {
	if bytes.Equal(term, word) {
		return 1
	}
	wordLetters, stem := utf8.RuneCount(word), commonPrefix(term, word)
	longer, stemLetters := max(letters, wordLetters), utf8.RuneCount(term[:stem])
	var shared int
	switch {
	case isDigit(term[len(term)-1]) && stem < len(term), isDigit(term[0]) && isDigit(word[len(word)-1]): // another number
	case letters >= minTypo && oneTypoApart(term[stem:], word[stem:]):
		shared = longer - 1
	case stemLetters >= minStem, stemLetters == letters && letters == minStem-1:
		shared = stemLetters
	case (letters >= minStem || term[0] >= utf8.RuneSelf) && bytes.Contains(word, term): // Arabic and Hebrew prefix even short words
		shared = letters
	case wordLetters >= minTypo && bytes.Contains(term, word):
		shared = wordLetters
	}
	if shared == 0 || isStopWord(word) {
		return 0
	}
	share := float32(shared) / float32(longer)
	return share * share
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
