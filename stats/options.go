package stats

import (
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// An Option configures [NewReader].
type Option func(*config)

type config struct {
	valkey    valkeyconn.Config
	layout    store.Layout
	zoneGiven bool
}

// WithURL sets the Valkey to read from: a valkey, valkeys, redis, rediss or unix
// URL, or a bare host:port. A cluster is found from any one node; for Sentinel,
// give a sentinel's address and add ?master_set=NAME. The default is
// $VALKEY_URL.
func WithURL(url string) Option { return func(c *config) { c.valkey.URL = url } }

// WithClient reads through the caller's client, in place of a URL. The caller
// closes it. A nil client leaves the URL in force.
func WithClient(client valkey.Client) Option { return func(c *config) { c.valkey.Client = client } }

// WithPrefix sets what comes before ":ENGINE:YYYY-MM-DD" in a key. It must be
// the writers' prefix. The default is "engine_stats".
func WithPrefix(prefix string) Option { return func(c *config) { c.layout.Prefix = prefix } }

// WithLocation sets the time zone in which days end. The default is the zone
// that the writers have stored, or UTC if they have stored none. If loc
// disagrees with theirs, every read reports a [Problem].
func WithLocation(loc *time.Location) Option {
	return func(c *config) { c.layout.Location, c.zoneGiven = loc, true }
}
