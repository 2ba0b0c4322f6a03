package fanout

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
)

// ErrToken is what [Group.Chosen] wraps when it cannot use a token.
var ErrToken = errors.New("fanout: bad token")

// A token is these bytes in base64url: a version; for each engine its ID, what
// it wins and what it loses if the hit is chosen; and a checksum. The checksum
// finds a token that a link has damaged. It is no signature, and anyone can
// forge a token, so what one may claim is limited instead.
const (
	tokenVersion = 1
	stakeSize    = 4 + 2 + 2

	// oneChoice is the most that a token's wins add up to, and so for its losses.
	oneChoice = math.MaxUint16
)

var (
	tokenEncoding = base64.RawURLEncoding.Strict()
	castagnoli    = crc32.MakeTable(crc32.Castagnoli)
)

// A stake is what one engine wins and loses if a hit is chosen.
type stake struct {
	engine    uint32
	won, lost uint16
}

// engineID depends on the name alone, so a token stays right on a replica whose
// group has gained or lost an engine.
func engineID(name string) uint32 { return crc32.Checksum([]byte(name), castagnoli) }

// tokenLen returns the length of a token with n stakes.
func tokenLen(n int) int { return tokenEncoding.EncodedLen(1 + n*stakeSize + crc32.Size) }

// A tokenWriter writes tokens end to end, so that they can share one string.
type tokenWriter struct{ raw, text []byte }

func (w *tokenWriter) write(stakes []stake) {
	raw := w.raw[:0]
	raw = append(raw, tokenVersion)
	for _, s := range stakes {
		raw = binary.BigEndian.AppendUint32(raw, s.engine)
		raw = binary.BigEndian.AppendUint16(raw, s.won)
		raw = binary.BigEndian.AppendUint16(raw, s.lost)
	}
	w.raw = binary.BigEndian.AppendUint32(raw, crc32.Checksum(raw, castagnoli))
	w.text = tokenEncoding.AppendEncode(w.text, w.raw)
}

// parseToken reads a token of at most maxStakes stakes. Its errors do not quote
// the token, which is a stranger's text.
func parseToken(token string, maxStakes int) ([]stake, error) {
	if len(token) > tokenLen(maxStakes) {
		return nil, fmt.Errorf("%w: at %d bytes, it is too long", ErrToken, len(token))
	}
	raw, err := tokenEncoding.DecodeString(token)
	end := len(raw) - crc32.Size
	switch {
	case err != nil || end < 1 || end%stakeSize != 1 || len(token) != tokenLen(end/stakeSize):
		return nil, fmt.Errorf("%w: it is malformed or cut short", ErrToken)
	case crc32.Checksum(raw[:end], castagnoli) != binary.BigEndian.Uint32(raw[end:]):
		return nil, fmt.Errorf("%w: it is damaged", ErrToken)
	case raw[0] != tokenVersion:
		return nil, fmt.Errorf("%w: its version, %d, is unknown", ErrToken, raw[0])
	}
	var stakes []stake
	var won, lost int
	for b := range slices.Chunk(raw[1:end], stakeSize) {
		s := stake{binary.BigEndian.Uint32(b), binary.BigEndian.Uint16(b[4:]), binary.BigEndian.Uint16(b[6:])}
		stakes, won, lost = append(stakes, s), won+int(s.won), lost+int(s.lost)
	}
	if won > oneChoice || lost > oneChoice {
		return nil, fmt.Errorf("%w: it claims more than one choice", ErrToken)
	}
	return stakes, nil
}
