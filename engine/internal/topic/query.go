package topic

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// A term is a word of the query, or a piece of text in a script without spaces.
type term struct {
	whole span

	// Nearly every word that is like a term has its head, which is a space and its
	// first two letters, or its tail, which is its last three. A piece is its own
	// head and tail.
	head, tail span

	letters uint16
	weight  float32
	overlap float32 // the part of weight that a piece shares with the term before it
	earlier float32 // the sum of its likeness to each result before this one
	current float32 // its likeness to this one so far
}

// A span is a part of the folded query.
type span struct{ start, end uint16 }

func newSpan(start, end int) span { return span{uint16(start), uint16(end)} }

func (c *Coverage) bytes(s span) []byte { return c.query[s.start:s.end] }

// Start prepares for a page of n results. It reports whether query has a term.
func (c *Coverage) Start(query string, n int) bool {
	var all, first float32
	needsRest := n > fewResults
	for word := range strings.FieldsSeq(clip(query, maxQuery)) {
		if word == "OR" || word == "|" || word == "||" {
			needsRest = false
		} else if word = withoutOperator(word); word != "" {
			all += c.addWord(word)
		}
		if c.numFirst == 0 {
			c.numFirst, first = c.numTerms, all
		}
	}
	c.wantAll = max(enough*discounted(all), enoughOfOne*min(all, wordWeight))
	if needsRest {
		c.wantRest = enoughOfRest * discounted(all-first)
	}
	c.mentions = usualShare * float32(n)
	return c.numTerms > 0
}

// withoutOperator drops what a search box takes as an order: an excluded word,
// a bang, a filter, or the name in front of a value, as in site:example.org.
func withoutOperator(word string) string {
	if word[0] == '-' || word[0] == '!' || word[0] == ':' {
		return ""
	}
	name, value, _ := strings.Cut(word, ":")
	if value == "" || value[0] == ':' || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_+(") != "" {
		return word
	}
	switch name {
	case "filetype", "ext", "type", "lang", "language", "loc", "before", "after", "since", "until", "sort", "is":
		return "" // a result need not show that it meets these
	}
	return value
}

// addWord adds the terms in one word of the query, and returns their weight.
func (c *Coverage) addWord(word string) (weight float32) {
	start := c.queryLen + 1 // past the space that fold begins with
	c.queryLen += len(fold(c.query[c.queryLen:], word))
	for start < c.queryLen {
		end := start + bytes.IndexByte(c.query[start:c.queryLen], ' ')
		if end > start {
			weight += c.addRun(start, end)
		}
		start = end + 1
	}
	return weight
}

// addRun adds the terms in a run of letters in one script, and returns their weight.
func (c *Coverage) addRun(start, end int) float32 {
	run := c.query[start:end]
	first, width := utf8.DecodeRune(run)
	letters := utf8.RuneCount(run)
	if width > 2 && lookUp(first).script != spaced { // every other script takes three bytes
		return c.addPieces(start, letters, width, lookUp(first).script)
	}
	if letters == 1 {
		return 0
	}
	_, second := utf8.DecodeRune(run[width:])
	t := term{
		whole: newSpan(start, end), head: newSpan(start-1, start+width+second),
		letters: uint16(letters), weight: float32(min(letters-1, wordWeight)),
	}
	if t.tail = t.head; letters > 2 {
		t.tail = newSpan(end-lastLetters(run, 3), end)
	}
	if !c.add(&t) {
		return 0
	}
	return t.weight
}

// lastLetters returns the length in bytes of the last n letters of word.
func lastLetters(word []byte, n int) (size int) {
	for n > 0 {
		if size++; utf8.RuneStart(word[len(word)-size]) {
			n--
		}
	}
	return size
}

// addPieces adds the terms in a run whose letters are each width bytes long, and
// returns their weight. The pieces overlap, since nothing shows where the words
// are, but each letter weighs only once.
func (c *Coverage) addPieces(start, letters, width int, s script) (weight float32) {
	size, letterWeight := min(scripts[s].pieceSize, letters), scripts[s].letterWeight
	if letters == 1 && s != syllabic {
		return 0
	}
	var overlap float32
	for i := range letters - size + 1 {
		piece := newSpan(start+i*width, start+(i+size)*width)
		t := term{whole: piece, head: piece, tail: piece, weight: float32(size) * letterWeight, overlap: overlap}
		if overlap = 0; c.add(&t) {
			weight, overlap = weight+t.weight-t.overlap, t.weight-letterWeight
		}
	}
	return weight
}

// add takes a term, unless it is a stop word, a repeat, or one too many.
func (c *Coverage) add(t *term) bool {
	text := c.bytes(t.whole)
	if c.numTerms == maxTerms || isStopWord(text) {
		return false
	}
	head, tail := &c.hints[hintOf(c.bytes(t.head))], &c.hints[hintOf(c.bytes(t.tail))]
	for i := range (*head & *tail).all(c.numTerms) {
		if bytes.Equal(c.bytes(c.terms[i].whole), text) {
			return false
		}
	}
	*head |= 1 << (c.numTerms % 8)
	*tail |= 1 << (c.numTerms % 8)
	c.terms[c.numTerms] = *t
	c.numTerms++
	return true
}
