package exporter

import (
	"errors"
	"log/slog"
	"time"

	"github.com/valkey-io/valkey-go"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// An Option configures [New].
type Option func(*config)

type config struct {
	valkey valkeyconn.Config
	layout store.Layout
	next   sdkmetric.Exporter
	log    *slog.Logger
}

// WithURL sets the Valkey to write to: a valkey, valkeys, redis, rediss or unix
// URL, or a bare host:port. A cluster is found from any one node; for Sentinel,
// give a sentinel's address and add ?master_set=NAME. The default is
// $VALKEY_URL. With an empty URL, stats are not stored.
func WithURL(url string) Option { return func(c *config) { c.valkey.URL = url } }

// WithClient writes through the caller's client, in place of a URL. The caller
// closes it, after Shutdown. A nil client leaves the URL in force. See
// docs/valkey.md before using such a client through a proxy.
func WithClient(client valkey.Client) Option { return func(c *config) { c.valkey.Client = client } }

// WithForward passes every metric on to next, typically an OTLP exporter, with
// the temporality and aggregation that it asks for. Neither Valkey nor next can
// delay the other. Shutdown shuts next down too. With nil, the default, nothing
// is forwarded.
func WithForward(next sdkmetric.Exporter) Option { return func(c *config) { c.next = next } }

// WithPrefix sets what comes before ":ENGINE:YYYY-MM-DD" in a key, so that
// services can share a database. The default is "engine_stats"; it follows the
// rules of an engine's name.
func WithPrefix(prefix string) Option { return func(c *config) { c.layout.Prefix = prefix } }

// WithTTL sets how long a day's stats outlive their last write. The default is
// 90 days; it must be at least a second.
func WithTTL(ttl time.Duration) Option { return func(c *config) { c.layout.TTL = ttl } }

// WithLocation sets the time zone in which days end. Every writer of the stats
// needs the same one; readers find it in Valkey. The default is UTC.
func WithLocation(loc *time.Location) Option { return func(c *config) { c.layout.Location = loc } }

// WithLogger sets where the exporter says that Valkey has gone or come back.
// The default is [slog.Default].
func WithLogger(log *slog.Logger) Option { return func(c *config) { c.log = log } }

func newConfig(opts []Option) (config, error) {
	c := config{valkey: valkeyconn.DefaultConfig(), layout: store.DefaultLayout(), log: slog.Default()}
	if err := arg.Apply(&c, opts); err != nil {
		return c, err
	}
	if c.log == nil {
		return c, errors.New("the logger is nil")
	}
	return c, c.layout.Check()
}
