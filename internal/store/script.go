package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

//go:embed *.lua
var sources embed.FS

var (
	writeScript      = newScript("rows.lua", "write.lua")
	sealScript       = newScript("seal.lua")
	checkpointScript = newScript("checkpoint.lua")
)

// newScript joins read.lua and the files, and replaces the names in capitals by
// their values, so that the stored format is defined in Go alone.
func newScript(files ...string) valkeyconn.Script {
	var source strings.Builder
	for _, name := range append([]string{"read.lua"}, files...) {
		text, err := sources.ReadFile(name)
		if err != nil {
			panic(err)
		}
		source.Write(text)
	}
	return valkeyconn.NewScript(strings.NewReplacer(
		"VERSION", strconv.Quote(Version),
		"MAX_VALUE", strconv.FormatInt(schema.MaxValue, 10),
		"KEPT_MINUTES", strconv.Itoa(KeptMinutes),
		"LEDGER_TTL", strconv.Quote(seconds(LedgerTTL)),
		"MINUTES_TTL", strconv.Quote(seconds(MinutesTTL)),
		"HASH_FIELDS", "'"+strings.Join(HashFields[:], "', '")+"'",
	).Replace(source.String()))
}

func seconds(d time.Duration) string { return strconv.FormatInt(int64(d/time.Second), 10) }

// ErrBadKey marks a write that the stored data forbids, such as a key of the
// wrong type. Nothing was written, and trying again will not help until the key
// is mended.
var ErrBadKey = errors.New("cannot write")

// IsOutage reports whether err is worth trying again: any error but [ErrBadKey].
func IsOutage(err error) bool { return err != nil && !errors.Is(err, ErrBadKey) }

// Worse returns the error to act on, which is an outage before a bad key.
func Worse(a, b error) error {
	if a == nil || IsOutage(b) && !IsOutage(a) {
		return b
	}
	return a
}

// badKey finds the script's own words among what servers add to an error.
var badKey = regexp.MustCompile(`BADKEY (.*);`)

// run runs one of this package's scripts. It pads each reply to width values, so
// that callers can index the reply of a failed call too.
func (s Store) run(ctx context.Context, script valkeyconn.Script, width int, calls []valkeyconn.Invocation) []valkeyconn.Reply {
	if len(calls) == 0 {
		return nil // without connecting
	}
	replies := s.Run(ctx, script, calls)
	for i := range replies {
		r := &replies[i]
		r.Values = append(r.Values, make([]string, max(width-len(r.Values), 0))...)
		if !r.Refused {
			continue
		}
		if why := badKey.FindStringSubmatch(r.Err.Error()); why != nil {
			r.Err = fmt.Errorf("%w: key %s", ErrBadKey, why[1])
		}
	}
	return replies
}
