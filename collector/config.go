package collector

import (
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/exporter/exporterhelper"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// Config is the exporter's settings. Every writer and reader of the same stats
// needs the same Prefix and Timezone.
type Config struct {
	// URL is the Valkey to write to: a valkey, valkeys, redis, rediss or unix
	// URL, or a bare host:port. It is required.
	URL configopaque.String `mapstructure:"url"`

	// Prefix is what comes before ":ENGINE:YYYY-MM-DD" in a key. The default is
	// "engine_stats"; it follows the rules of an engine's name.
	Prefix string `mapstructure:"prefix"`

	// TTL is how long a day's stats outlive their last write. The default is
	// 2160h, which is 90 days; it must be at least a second.
	TTL time.Duration `mapstructure:"ttl"`

	// Timezone is the IANA name of the zone in which days end. The default is UTC.
	Timezone string `mapstructure:"timezone"`

	// By default a write has 5 s and is retried without end. The queue holds 1,000
	// requests in memory, and acknowledges each only once Valkey has it.
	TimeoutConfig exporterhelper.TimeoutConfig                             `mapstructure:",squash"`
	QueueConfig   configoptional.Optional[exporterhelper.QueueBatchConfig] `mapstructure:"sending_queue"`
	RetryConfig   configretry.BackOffConfig                                `mapstructure:"retry_on_failure"`

	_ struct{} // forbids unkeyed literals
}

// Validate reports what is wrong with the settings. It never quotes the URL.
func (c *Config) Validate() error {
	_, err := c.store()
	return err
}

// store returns the store that the settings describe, without connecting.
func (c *Config) store() (s store.Store, err error) {
	if c.URL == "" {
		return s, errors.New("url is required, as in valkey://localhost:6379")
	}
	if s.Conn, err = valkeyconn.Open(string(c.URL)); err != nil {
		return s, fmt.Errorf("url: %w", err)
	}
	if s.Location, err = time.LoadLocation(c.Timezone); err != nil {
		return s, fmt.Errorf("timezone: %w; want a name such as Europe/Paris", err)
	}
	s.Prefix, s.TTL = c.Prefix, c.TTL
	return s, s.Check()
}
