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

	query    [maxQuery]byte // folded
	queryLen int
	text     [maxText + 16]byte // the field being read, folded
}

// A term is a word of the query, or a piece of text in a script without spaces.
type term struct {
	start, end uint16 // in the folded query
	letters    uint16
	piece      bool
	weight     float32
	earlier    float32 // the sum of its likeness to each result before this one
	current    float32 // its likeness to this one so far
}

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
	for i := range c.terms[:c.numTerms] {
		if t := &c.terms[i]; bytes.Equal(c.query[t.start:t.end], c.query[start:end]) {
			return 0
		}
	}
	c.terms[c.numTerms] = term{start: uint16(start), end: uint16(end), letters: uint16(letters), piece: piece, weight: weight}
	c.numTerms++
	return weight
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
	if field == "" {
		return false
	}
	text := fold(c.text[:], clip(field, maxText))
	var all, rest float32
	for i := range c.terms[:c.numTerms] {
		t := &c.terms[i]
		switch letters := c.query[t.start:t.end]; {
		case t.current >= worth || t.earlier >= c.mentions: // it can gain no more
		case !t.piece:
			t.current = max(t.current, worth*bestLikeness(letters, int(t.letters), text))
		case bytes.Contains(text, letters):
			t.current = worth
		}
		covered := t.weight * min((t.earlier+t.current)/c.mentions, 1)
		if all += covered; i >= c.numFirst {
			rest += covered
		}
		if all >= c.wantAll && rest >= c.wantRest {
			return true
		}
	}
	return false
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
