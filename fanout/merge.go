package fanout

import (
	"bytes"
	"hash/maphash"
	"iter"
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/otelsearch/otelsearch/engine"
)

// rankOffset is the k of reciprocal rank fusion, in which a vote is worth
// weight / (k + rank). The higher it is, the more that being found by several
// engines counts against a first place in one, and the more that a small gap in
// weight reorders. Without weights, the usual 60 ranks no better than this.
const rankOffset = 5

// radixFrom is the number of pages from which a radix sort is the faster.
const radixFrom = 128

// A list is one member's results, best first. A missing engine has none.
type list struct {
	results []engine.Result
	weight  float64
}

// A page is what will become one hit.
type page struct {
	keyStart, keyEnd int // in merger.keys
	score            float64
	best             float64 // the worth of its strongest vote,
	list, result     int32   // and where that vote's result is
	first, last      int32   // its votes, in merger.votes
}

// A vote is one engine's having returned a page.
type vote struct {
	worth  float64
	member int32
	rank   int32 // from 1, not counting the engine's repeats
	next   int32 // the page's next vote; zero if there is none
	shared bool  // the page has another vote
}

// A merger is the working memory of one merge. It holds no pointer to a result,
// and is reused so that a merge allocates only what it returns.
type merger struct {
	keys         []byte
	table        []int32 // a hash table of 1 + index in pages; a Go map would need a string for each key
	pages        []page
	votes        []vote
	order, spare []uint64 // see sort

	agreements []agreement // one for each member
	standings  []standing  // likewise
	shown      []int       // the members that have a share in the top hits
	stakes     []stake
	tokens     tokenWriter
}

var (
	mergers  = sync.Pool{New: func() any { return new(merger) }}
	hashSeed = maphash.MakeSeed()
)

// merge fuses the members' lists into at most limit hits. If the lists are
// complete, with no engine missing, it also counts how far they agree.
func (g *Group) merge(lists []list, limit int, complete bool) []Hit {
	m := mergers.Get().(*merger)
	defer mergers.Put(m)

	m.tally(lists, g.appendKey)
	m.compare(len(lists))
	if complete {
		g.countAgreement(m.agreements)
	}
	m.sort()
	if limit > 0 && limit < len(m.order) {
		m.order = m.order[:limit]
	}

	hits := make([]Hit, len(m.order))
	names := make([]string, 0, min(len(m.votes), len(hits)*len(lists)))
	for i := range hits {
		p, hit, start := m.ranked(i), &hits[i], len(names)
		for v := range m.votesFor(p) {
			names = append(names, g.members[v.member].name)
		}
		hit.Result = lists[p.list].results[p.result]
		hit.Score, hit.Engines = p.score, slices.Clip(names[start:])
	}
	g.setTokens(hits, m)
	return hits
}

// tally finds the distinct pages and adds up their votes.
func (m *merger) tally(lists []list, appendKey func([]byte, *engine.Result) []byte) {
	total := 0
	for _, l := range lists {
		total += len(l.results)
	}
	m.table = zeroed(m.table, 2<<bits.Len(uint(total))) // a power of two, and under half full
	m.keys, m.pages, m.votes = m.keys[:0], m.pages[:0], m.votes[:0]

	for i, l := range lists {
		member, rank := int32(i), int32(0)
		for j := range l.results {
			start := len(m.keys)
			m.keys = appendKey(m.keys, &l.results[j])
			p, seen := m.find(start)
			if seen && m.votes[p.last].member == member {
				continue // an engine that repeats a result votes once
			}
			rank++
			worth := l.weight / float64(rankOffset+rank)
			if !seen || worth > p.best {
				p.best, p.list, p.result = worth, member, int32(j)
			}
			p.score += worth

			index := int32(len(m.votes))
			m.votes = append(m.votes, vote{worth: worth, member: member, rank: rank, shared: seen})
			if seen {
				m.votes[p.last].next, m.votes[p.last].shared = index, true
			} else {
				p.first = index
			}
			p.last = index
		}
	}
}

// find returns the page whose key is m.keys[start:], adding it if it is new.
func (m *merger) find(start int) (p *page, seen bool) {
	if key := m.keys[start:]; len(key) > 0 {
		mask := uint64(len(m.table) - 1)
		slot := maphash.Bytes(hashSeed, key) & mask
		for ; m.table[slot] != 0; slot = (slot + 1) & mask {
			if p := &m.pages[m.table[slot]-1]; bytes.Equal(key, m.keys[p.keyStart:p.keyEnd]) {
				m.keys = m.keys[:start]
				return p, true
			}
		}
		m.table[slot] = int32(len(m.pages) + 1)
	}
	m.pages = append(m.pages, page{keyStart: start, keyEnd: len(m.keys)})
	return &m.pages[len(m.pages)-1], false
}

// sort orders the pages by falling score. Ties go to the page seen first, so
// the order does not depend on which engine answered first.
//
// Each page is one integer, its score above its index, since integers sort
// several times as fast as structs. The bits of a float that is not negative
// rise with its value.
func (m *merger) sort() {
	m.order = m.order[:0]
	for i := range m.pages {
		m.order = append(m.order, uint64(^math.Float32bits(float32(m.pages[i].score)))<<32|uint64(i))
	}
	if len(m.order) < radixFrom {
		slices.Sort(m.order)
		return
	}
	// A radix sort, by each byte of the score in turn. It is stable, so the
	// indexes stay in order.
	m.spare = zeroed(m.spare, len(m.order))
	for shift := 32; shift < 64; shift += 8 {
		var next [256]int
		for _, x := range m.order {
			next[byte(x>>shift)]++
		}
		start := 0
		for b, n := range next {
			next[b], start = start, start+n
		}
		for _, x := range m.order {
			m.spare[next[byte(x>>shift)]] = x
			next[byte(x>>shift)]++
		}
		m.order, m.spare = m.spare, m.order
	}
}

// ranked returns the page at a position in the order, counted from 0.
func (m *merger) ranked(position int) *page { return &m.pages[uint32(m.order[position])] }

func (m *merger) votesFor(p *page) iter.Seq[vote] {
	return func(yield func(vote) bool) {
		for v := m.votes[p.first]; yield(v) && v.next != 0; {
			v = m.votes[v.next]
		}
	}
}

// zeroed returns n zero values, in the memory of s if it has room.
func zeroed[T any](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}
