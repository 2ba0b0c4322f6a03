package fanout

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/otelsearch/otelsearch/internal/record"
)

// ErrToken is what [Group.Chosen] wraps when it cannot use a token.
var ErrToken = errors.New("fanout: bad token")

const learnedHits = 10

const (
	tokenVersion = 1
	entrySize    = 8
	wholeShare   = math.MaxUint16
)

var (
	tokenEncoding = base64.RawURLEncoding.Strict()
	castagnoli    = crc32.MakeTable(crc32.Castagnoli)
	emptyToken    = string(appendToken(nil, []byte{tokenVersion}))
)

func engineID(name string) uint32 { return crc32.Checksum([]byte(name), castagnoli) }

func appendToken(text, body []byte) []byte {
	return tokenEncoding.AppendEncode(text, binary.BigEndian.AppendUint32(body, crc32.Checksum(body, castagnoli)))
}

type tokenWriter struct {
	shares     []float64
	body, text []byte
}

func (g *Group) setTokens(hits []Hit, m *merger) {
	n, top, w := len(g.members), min(len(hits), learnedHits), &m.token
	w.shares = slices.Grow(w.shares[:0], (top+1)*n)[:(top+1)*n]
	clear(w.shares)
	shown := w.shares[top*n:]
	var looks float64
	for i := range top {
		var sum float64
		for v := range m.votesFor(m.ranked(i)) {
			sum += 1 / float64(rankOffset+v.rank)
		}
		for v := range m.votesFor(m.ranked(i)) {
			share := 1 / float64(rankOffset+v.rank) / sum
			w.shares[i*n+int(v.member)] = share
			shown[v.member] += share / float64(i+1)
		}
		looks += 1 / float64(i+1)
	}
	w.text = w.text[:0]
	for i := range top {
		w.body = append(w.body[:0], tokenVersion)
		for e, member := range g.members {
			if shown[e] > 0 {
				w.body = binary.BigEndian.AppendUint32(w.body, member.id)
				w.body = binary.BigEndian.AppendUint16(w.body, uint16(shown[e]/looks*wholeShare))
				w.body = binary.BigEndian.AppendUint16(w.body, uint16(w.shares[i*n+e]*wholeShare))
			}
		}
		w.text = appendToken(w.text, w.body)
	}
	text := string(w.text)
	for i := range hits {
		hits[i].Token = emptyToken
		if i < top {
			size := len(text) / top
			hits[i].Token = text[i*size:][:size]
		}
	}
}

// Chosen reports that a person or an agent opened or used the hit with this token.
func (g *Group) Chosen(_ context.Context, token string) error {
	raw, err := tokenEncoding.DecodeString(token)
	if err != nil || len(raw)%entrySize != 5 || raw[0] != tokenVersion ||
		crc32.Checksum(raw[:len(raw)-4], castagnoli) != binary.BigEndian.Uint32(raw[len(raw)-4:]) {
		return fmt.Errorf("%w: it is malformed", ErrToken)
	}
	var shown, chosen int64
	entries := raw[1 : len(raw)-4]
	for e := range slices.Chunk(entries, entrySize) {
		shown += int64(binary.BigEndian.Uint16(e[4:]))
		chosen += int64(binary.BigEndian.Uint16(e[6:]))
	}
	if shown > wholeShare || chosen > wholeShare {
		return fmt.Errorf("%w: it claims more than one choice", ErrToken)
	}
	for e := range slices.Chunk(entries, entrySize) {
		if m := g.member(binary.BigEndian.Uint32(e)); m != nil {
			m.record.AddRanking(record.Ranking{
				Shown:  int64(binary.BigEndian.Uint16(e[4:])) * 1e6 / wholeShare,
				Chosen: int64(binary.BigEndian.Uint16(e[6:])) * 1e6 / wholeShare,
			})
		}
	}
	return nil
}
