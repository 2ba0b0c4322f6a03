// Package topic measures how much of a query a page of results covers.
package topic

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// The bounds on the work for one page.
const (
	maxText  = 1024 // bytes of a title, snippet or URL
	maxQuery = 512  // bytes
	maxTerms = 32
)

// These trade junk that is missed against good pages that are accused.
const (
	// enough is the share of the query that a page must cover: one word of three.
	// A query of one word has no others to bear out a match, and needs more.
	enough, enoughOfOne = 0.3, 0.5

	// aside is what a mention in a snippet or a URL is worth, beside one in a title.
	aside = 0.8

	// enoughOfRest is the share that it must cover of what follows the first word.
	// Engines that distrust a client often answer for that word alone.
	enoughOfRest = 0.2

	// fewResults is the size up to which a page may lack the rest by chance.
	fewResults = 2

	// usualShare is the share of a page's results that must mention a term for it
	// to be wholly covered. Any one result may do so by chance.
	usualShare = 0.2

	// wordWeight is what a word of four letters or more weighs. Shorter ones
	// weigh less, since they say less and turn up more often.
	wordWeight = 3

	// longQuery is the weight past which more words count for a third, as no
	// snippet has room for all of them.
	longQuery = 8 * wordWeight
)

func discounted(weight float32) float32 { return min(weight, longQuery+(weight-longQuery)/3) }

// A Coverage follows one page as it is read. It holds its own buffers, so that
// it can live on the stack.
type Coverage struct {
	terms    [maxTerms]term
	numTerms int
	numFirst int // how many of them come from the query's first word

	wantAll, wantRest float32 // the weight to cover: in all, and after the first word
	mentions          float32 // how many cover a term wholly

	query    [2 * maxQuery]byte // folded
	queryLen int
	text     [maxText + 16]byte // the field being read, folded

	// hints holds the hashes of the terms' trigrams, so that one pass over a text
	// finds the few places that are worth comparing.
	hints [1 << hintBits]bool
}

// A term is a word of the query, or a piece of text in a script without spaces.
type term struct {
	whole      span
	head, tail span // its first and last trigram; nearly every word like it has one of them
	letters    uint16
	piece      bool
	weight     float32
	earlier    float32 // the sum of its likeness to each result before this one
	current    float32 // its likeness to this one so far
}

// A span is a part of the folded query.
type span struct{ start, end uint16 }

func (c *Coverage) bytes(s span) []byte { return c.query[s.start:s.end] }

const hintBits = 10

// hint hashes the last three bytes in window.
func hint(window uint32) uint32 { return (window << 8) * 0x9e3779b1 >> (32 - hintBits) }

// Start prepares for a page of n results. It reports whether query has a term.
func (c *Coverage) Start(query string, n int) bool {
	var all, first float32
	for word := range strings.FieldsSeq(clip(query, maxQuery)) {
		all += c.addWord(withoutOperator(word))
		if c.numFirst == 0 {
			c.numFirst, first = c.numTerms, all
		}
	}
	c.wantAll = max(enough*discounted(all), enoughOfOne*min(all, wordWeight))
	if n > fewResults {
		c.wantRest = enoughOfRest * discounted(all-first)
	}
	c.mentions = usualShare * float32(n)
	return c.numTerms > 0
}

// withoutOperator drops what a search box takes as an order: an excluded word,
// a bang, or the name in front of a value, as in site:example.org.
func withoutOperator(word string) string {
	if word[0] == '-' || word[0] == '!' {
		return ""
	}
	if name, value, _ := strings.Cut(word, ":"); value != "" && value[0] != ':' && isOperator(name) {
		return value
	}
	return word
}

func isOperator(name string) bool { return strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_+(") == "" }

// addWord adds the terms in one word of the query, and returns their weight.
func (c *Coverage) addWord(word string) (weight float32) {
	start := c.queryLen
	c.queryLen += len(fold(c.query[start:], word))
	for start < c.queryLen {
		end := start + bytes.IndexByte(c.query[start:c.queryLen], ' ')
		if end > start && c.numTerms < maxTerms {
			weight += c.addRun(start, end)
		}
		start = end + 1
	}
	return weight
}

// addRun adds the terms in a run of letters in one script, and returns their weight.
func (c *Coverage) addRun(start, end int) (weight float32) {
	run := c.query[start:end]
	first, width := utf8.DecodeRune(run)
	letters, size := utf8.RuneCount(run), lookUp(first).script.pieceSize()
	switch {
	case size == 0 && (letters == 1 || isStopWord(run)), letters == 1 && size > 2:
		return 0
	case size == 0:
		return c.add(start, end, letters, false, float32(min(letters-1, wordWeight)))
	case letters < size:
		return c.add(start, end, letters, true, 1)
	}
	// Pieces overlap, since nothing shows where the words are. So the run weighs
	// only as much as the pieces that fit in it side by side.
	for ; start+size*width <= end && c.numTerms < maxTerms; start += width {
		weight += c.add(start, start+size*width, size, true, wordWeight)
	}
	return min(weight, (weight+float32(size-1)*wordWeight)/float32(size))
}

// add adds a term unless it is there already, and returns the weight added.
func (c *Coverage) add(start, end, letters int, piece bool, weight float32) float32 {
	text := c.query[start:end]
	for i := range c.terms[:c.numTerms] {
		if bytes.Equal(c.bytes(c.terms[i].whole), text) {
			return 0
		}
	}
	head, tail := 0, len(text)
	for range min(letters, 3) {
		_, first := utf8.DecodeRune(text[head:])
		_, last := utf8.DecodeLastRune(text[:tail])
		head, tail = head+first, tail-last
	}
	t := &c.terms[c.numTerms]
	c.numTerms++
	t.whole, t.letters, t.piece, t.weight = span{uint16(start), uint16(end)}, uint16(letters), piece, weight
	t.head = c.addHint(start, start+head)
	if t.tail = t.head; letters >= minTypo {
		t.tail = c.addHint(start+tail, end)
	}
	return weight
}

func (c *Coverage) addHint(start, end int) span {
	start = min(start, end-3) // a word of two bytes takes in the space before it
	c.hints[hint(uint32(c.query[end-3])<<16|uint32(c.query[end-2])<<8|uint32(c.query[end-1]))] = true
	return span{uint16(start), uint16(end)}
}

// Read takes in the next result, and reports whether the page now covers enough
// of the query.
func (c *Coverage) Read(title, snippet, url string) bool {
	for i := range c.terms[:c.numTerms] {
		t := &c.terms[i]
		t.earlier, t.current = t.earlier+t.current, 0
	}
	return c.readField(title, 1) || c.readField(snippet, aside) || c.readField(withoutEcho(url), aside)
}

func (c *Coverage) readField(field string, worth float32) bool {
	text := fold(c.text[:], clip(field, maxText))
	for end := c.nextHint(text, 0); end < len(text); end = c.nextHint(text, end-2) {
		if c.compare(text, end, worth) && c.covered() {
			return true
		}
	}
	return false
}

// nextHint returns the end of the first three bytes from start on that may be a
// term's, or else the length of text, which ends in a space. It is the hot loop,
// and is kept out of line so that it has the registers to itself.
//
//go:noinline
func (c *Coverage) nextHint(text []byte, start int) int {
	var window uint32
	for i, b := range text[start:] {
		if window = window<<8 | uint32(b); c.hints[hint(window)] && i >= 2 {
			return start + i + 1
		}
	}
	return len(text)
}

// compare checks the terms against the word around end, and reports whether any gained.
func (c *Coverage) compare(text []byte, end int, worth float32) (gained bool) {
	for i := range c.terms[:c.numTerms] {
		t := &c.terms[i]
		if t.current >= worth || t.earlier >= c.mentions || !c.ends(text[:end], t.head) && !c.ends(text[:end], t.tail) {
			continue
		}
		like := float32(1) // a piece is all head
		if !t.piece {
			word := text[bytes.LastIndexByte(text[:end], ' ')+1 : end+bytes.IndexByte(text[end:], ' ')]
			like = likeness(c.bytes(t.whole), int(t.letters), word)
		}
		if worth*like > t.current {
			t.current, gained = worth*like, true
		}
	}
	return gained
}

// ends reports whether text ends in s. The last byte settles most cases without a call.
func (c *Coverage) ends(text []byte, s span) bool {
	return text[len(text)-1] == c.query[s.end-1] && bytes.HasSuffix(text, c.bytes(s))
}

func (c *Coverage) covered() bool {
	var all, rest float32
	for i := range c.terms[:c.numTerms] {
		t := &c.terms[i]
		if mentions := t.earlier + t.current; mentions > 0 {
			weight := t.weight
			if mentions < c.mentions {
				weight *= mentions / c.mentions
			}
			if all += weight; i >= c.numFirst {
				rest += weight
			}
		}
	}
	return all >= c.wantAll && rest >= c.wantRest
}

// withoutEcho cuts a URL where an engine may have pasted the query into it: at
// its parameters, or at a part of its path with an escaped space.
func withoutEcho(url string) string {
	url, _, _ = strings.Cut(clip(url, maxText), "?")
	url, _, _ = strings.Cut(url, "#")
	for _, mark := range [...]string{"+", "%20", "="} {
		if at := strings.Index(url, mark); at >= 0 {
			url = url[:strings.LastIndexByte(url[:at], '/')+1]
		}
	}
	return url
}

func clip(s string, n int) string { return s[:min(len(s), n)] }
