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

// ErrToken is what [GroupOf.Chosen] wraps when it cannot use a token.
var ErrToken = errors.New("fanout: bad token")

// A token is what choosing one hit teaches.
//
// Its text is these bytes in base64url: its kind; for each stake the engine's ID,
// what it wins and what it loses; and a checksum. The checksum finds a token that
// a link has damaged. It is no signature, and anyone can forge a token, so what
// one may claim is limited instead.
type token struct {
	subset bool // only the engines that have a stake were asked
	stakes []stake
}

const (
	kindWhole  = 1
	kindSubset = 2
	stakeSize  = 4 + 2 + 2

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

func (t token) String() string {
	raw := make([]byte, 1, 1+len(t.stakes)*stakeSize+crc32.Size)
	if raw[0] = kindWhole; t.subset {
		raw[0] = kindSubset
	}
	for _, s := range t.stakes {
		raw = binary.BigEndian.AppendUint32(raw, s.engine)
		raw = binary.BigEndian.AppendUint16(raw, s.won)
		raw = binary.BigEndian.AppendUint16(raw, s.lost)
	}
	return tokenEncoding.EncodeToString(binary.BigEndian.AppendUint32(raw, crc32.Checksum(raw, castagnoli)))
}

// parseToken reads a token of at most maxStakes stakes. Its errors do not quote
// the token, which is a stranger's text.
func parseToken(text string, maxStakes int) (token, error) {
	if len(text) > tokenLen(maxStakes) {
		return token{}, fmt.Errorf("%w: at %d bytes, it is too long", ErrToken, len(text))
	}
	raw, err := tokenEncoding.DecodeString(text)
	end := len(raw) - crc32.Size
	switch {
	case err != nil || end < 1 || end%stakeSize != 1 || len(text) != tokenLen(end/stakeSize):
		return token{}, fmt.Errorf("%w: it is malformed or cut short", ErrToken)
	case crc32.Checksum(raw[:end], castagnoli) != binary.BigEndian.Uint32(raw[end:]):
		return token{}, fmt.Errorf("%w: it is damaged", ErrToken)
	case raw[0] != kindWhole && raw[0] != kindSubset:
		return token{}, fmt.Errorf("%w: its kind, %d, is unknown", ErrToken, raw[0])
	}
	var stakes []stake
	var won, lost int
	for b := range slices.Chunk(raw[1:end], stakeSize) {
		s := stake{binary.BigEndian.Uint32(b), binary.BigEndian.Uint16(b[4:]), binary.BigEndian.Uint16(b[6:])}
		stakes, won, lost = append(stakes, s), won+int(s.won), lost+int(s.lost)
	}
	if won > oneChoice || lost > oneChoice {
		return token{}, fmt.Errorf("%w: it claims more than one choice", ErrToken)
	}
	return token{raw[0] == kindSubset, stakes}, nil
}
