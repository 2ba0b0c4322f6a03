// Package topic measures how much of a query a page of results covers.
package topic

import (
	"bytes"
	"iter"
	"math/bits"
	"strings"
)

// The bounds on the work for one page.
const (
	maxText  = 1024 // bytes of a title, snippet or URL
	maxQuery = 512  // bytes
	maxTerms = 32   // no more than a termSet can stand for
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

	// hints is indexed by the hashes of the terms' heads and tails, so that one pass
	// over a text finds the few places that are worth comparing, and with which terms.
	hints [1 << hintBits]termSet
}

// A termSet has bit i%8 set if it holds term i. Sharing bits keeps the table small.
type termSet uint8

// all yields the index of each term below n that may be in the set.
func (s termSet) all(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for left := uint32(s) * 0x01010101 & (1<<n - 1); left != 0; left &= left - 1 {
			if !yield(bits.TrailingZeros32(left)) {
				return
			}
		}
	}
}

const hintBits = 10

// hint hashes the last three bytes in window.
func hint(window uint32) uint32 { return (window << 8) * 0x9e3779b1 >> (32 - hintBits) }

// hintOf hashes the last three bytes of text.
func hintOf(text []byte) uint32 {
	text = text[len(text)-3:]
	return hint(uint32(text[0])<<16 | uint32(text[1])<<8 | uint32(text[2]))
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
		if window = window<<8 | uint32(b); c.hints[hint(window)] != 0 && i >= 2 {
			return start + i + 1
		}
	}
	return len(text)
}

// compare checks the terms against the word around end, and reports whether any gained.
func (c *Coverage) compare(text []byte, end int, worth float32) (gained bool) {
	for i := range c.hints[hintOf(text[:end])].all(c.numTerms) {
		t := &c.terms[i]
		if t.current >= worth || t.earlier >= c.mentions || !c.ends(text[:end], t.head) && !c.ends(text[:end], t.tail) {
			continue
		}
		if mention := worth * c.likenessAt(t, text, end); mention > t.current {
			t.current, gained = mention, true
		}
	}
	return gained
}

// likenessAt compares t with the word around end, where t's head or tail ends.
func (c *Coverage) likenessAt(t *term, text []byte, end int) float32 {
	if t.head == t.whole { // a piece, which need not be a word of its own
		return 1
	}
	start := wordStart(text, end)
	term, word := c.bytes(t.whole), text[start:end+bytes.IndexByte(text[end:], ' ')]
	if runsTogether(text, start, term) || runsTogether(c.query[:c.queryLen], int(t.whole.start), word) {
		return 1
	}
	return likeness(term, int(t.letters), word)
}

func (c *Coverage) ends(text []byte, s span) bool { return bytes.HasSuffix(text, c.bytes(s)) }

func (c *Coverage) covered() bool {
	var all, rest, before float32 // each times c.mentions
	for i := range c.terms[:c.numTerms] {
		t := &c.terms[i]
		mentions := t.earlier + t.current
		if mentions > 0 {
			mentions = min(mentions, c.mentions)
			weight := mentions*t.weight - min(mentions, before)*t.overlap
			if all += weight; i >= c.numFirst {
				rest += weight
			}
		}
		before = mentions
	}
	return all >= c.wantAll*c.mentions && rest >= c.wantRest*c.mentions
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
