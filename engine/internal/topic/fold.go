package topic

import (
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// fold writes text to buf with one form for all the cases, accents and widths of
// a letter, and returns as much as fits. Each run of letters in one script has
// a space on either side.
func fold(buf []byte, text string) []byte {
	const room = 1 + utf8.UTFMax + 1 // for a letter between two spaces
	if len(buf) < room {
		return nil
	}
	buf[0] = ' '
	n, last := 1, spaced
	for i := 0; i < len(text) && n+room <= len(buf); {
		if text[i] < utf8.RuneSelf && last == spaced {
			run := foldASCII(buf[n:len(buf)-1], text[i:])
			n, i = n+run, i+run
			continue
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		i += size
		f := lookUp(r)
		if f.size > 0 && f.script != last {
			buf[n], last = ' ', f.script
			n++
		}
		*(*[utf8.UTFMax]byte)(buf[n:]) = f.text
		n += int(f.size)
	}
	buf[n] = ' '
	return buf[:n+1]
}

// foldASCII folds text up to its first other character, and returns how far it got.
// Inlined, its loop would run out of registers.
//
//go:noinline
func foldASCII(buf []byte, text string) int {
	buf = buf[:min(len(buf), len(text))]
	text = text[:len(buf)] // spares the loop its bounds checks
	for i := range buf {
		if text[i] >= utf8.RuneSelf {
			return i
		}
		buf[i] = foldedASCII[text[i]]
	}
	return len(buf)
}

// A folded is what stands for one character: a space if that is no part of a
// word, and nothing if it only adorns one.
type folded struct {
	text   [utf8.UTFMax]byte
	size   uint8
	script script
}

// A script is a kind of writing, by how it is cut into terms.
type script uint8

const (
	spaced   script = iota // words have spaces between them
	syllabic               // Chinese and Korean, where most words have two characters
	hiragana               // apart from katakana, since a change between them ends a word
	unspaced               // alphabets without spaces, such as Thai, and katakana
)

// scripts says how to cut and weigh text that has no spaces.
var scripts = [...]struct {
	pieceSize    int // the characters in a short word
	letterWeight float32
}{
	syllabic: {2, wordWeight / 2.0},
	hiragana: {3, wordWeight / 12.0}, // mostly particles and endings
	unspaced: {4, wordWeight / 5.0},
}

// blocks caches the folding of the Basic Multilingual Plane, 128 characters at a
// time as they are first seen. Normalising each text would cost ten times as much.
var blocks [0x10000 / blockSize]struct {
	once  sync.Once
	runes [blockSize]folded
}

const blockSize = 128

func lookUp(r rune) folded {
	if r > 0xffff { // mostly emoji, and rare letters that have one form
		if unicode.IsLetter(r) {
			return newFolded(string(r), spaced)
		}
		return newFolded(" ", spaced)
	}
	block := &blocks[r/blockSize]
	block.once.Do(func() {
		for i := range block.runes {
			block.runes[i] = foldRune(r/blockSize*blockSize + rune(i))
		}
	})
	return block.runes[r%blockSize]
}

var foldedASCII = func() (table [utf8.RuneSelf]byte) {
	for r := range table {
		table[r] = ' '
		if unicode.IsLetter(rune(r)) || unicode.IsDigit(rune(r)) {
			table[r] = byte(unicode.ToLower(rune(r)))
		}
	}
	return table
}()

func foldRune(r rune) folded {
	if isAdornment(r) {
		return folded{}
	}
	if !isWordPart(r) {
		return newFolded(" ", spaced)
	}
	plain := strings.Map(func(r rune) rune {
		switch {
		case isAdornment(r) || !isWordPart(r):
			return -1
		case unicode.IsDigit(r):
			return asciiDigit(r)
		}
		return r
	}, norm.NFKD.String(cases.Fold().String(norm.NFKD.String(string(r)))))
	if plain = variants.Replace(norm.NFC.String(plain)); len(plain) > utf8.UTFMax {
		plain = string(r)
	}
	first, _ := utf8.DecodeRuneInString(plain)
	return newFolded(plain, scriptOf(first))
}

func newFolded(text string, s script) (f folded) {
	f.size, f.script = uint8(copy(f.text[:], text)), s
	return f
}

func isWordPart(r rune) bool { return unicode.In(r, unicode.L, unicode.M, unicode.Nd) }

// asciiDigit relies on Unicode keeping each script's ten digits in a row.
func asciiDigit(r rune) rune {
	zero := r
	for unicode.IsDigit(zero - 1) {
		zero--
	}
	return '0' + (r-zero)%10
}

// isAdornment knows what people may leave out: accents, the vowel marks of Arabic
// and Hebrew, invisible characters, and the stroke that stretches an Arabic word.
// In the scripts of South and Southeast Asia the marks spell the word, so only the
// nukta, a dot for foreign sounds, is one.
func isAdornment(r rune) bool {
	const nukta = 7 // its combining class
	if 0x0900 <= r && r <= 0x109f || unicode.Is(unicode.Khmer, r) {
		return norm.NFD.PropertiesString(string(r)).CCC() == nukta
	}
	return unicode.In(r, unicode.M, unicode.Cf) || r == '\u0640'
}

// variants holds the letters that people type for each other, but that Unicode
// does not decompose.
var variants = strings.NewReplacer(
	"æ", "ae", "œ", "oe", "ø", "o", "đ", "d", "ð", "d", "þ", "th", "ħ", "h", "ı", "i", "ł", "l", "ə", "e",
	"\u0671", "\u0627", // alef wasla, alef
	"\u0649", "\u064a", "\u06cc", "\u064a", // alef maksura and Farsi yeh, yeh
	"\u0629", "\u0647", // ta marbuta, heh
	"\u06a9", "\u0643", // keheh, kaf
	"\u0901", "\u0902", // candrabindu, anusvara
)

func scriptOf(r rune) script {
	switch {
	case r > 0xffff:
		return spaced
	case unicode.In(r, unicode.Han, unicode.Hangul):
		return syllabic
	case unicode.Is(unicode.Hiragana, r):
		return hiragana
	case unicode.In(r, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan), r == 'ー':
		return unspaced
	}
	return spaced
}
