package kit

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch/dashboard"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/webhook"
	"github.com/otelsearch/otelsearch/watch"
)

// A Config sets up a [Kit]. The zero value works. Every replica of a server should
// have the same one.
type Config struct {
	// URL names the Valkey that holds the stats and that replicas share. The default
	// is $VALKEY_URL. With none, the gate works within this process, nothing is
	// stored, and every weight is 1.
	URL string

	// Prefix starts every key, so that services can share a database. The default is
	// "engine_stats".
	Prefix string

	// Location is the time zone in which days end. The default is UTC.
	Location *time.Location

	// Limits are the providers' plans, by account. An account has its engine's name,
	// unless otelsearch.WithCharge gives it another.
	Limits map[string]gate.Limits

	// Webhook is a Slack or Mattermost URL, which gets one post when an incident
	// starts and one when it ends. OnChange hears the same news. Both need Valkey.
	Webhook  string
	OnChange func(watch.Change)

	// Retry sends a rate-limited search again; see package retry.
	Retry bool

	// Guard refuses and cancels searches while this process is overloaded; see
	// package overload and [Kit.Guard].
	Guard bool

	// Forward gets every metric too. The default is an OTLP/HTTP exporter if
	// $OTEL_EXPORTER_OTLP_ENDPOINT or its METRICS form is set. [Kit.Close] shuts it down.
	Forward sdkmetric.Exporter

	// Readers are further readers of the metrics, such as a Prometheus exporter. A
	// reader serves one provider only, so these must not be the server's own.
	Readers []sdkmetric.Reader

	// Dashboard has options for the dashboard, such as a label.
	Dashboard []dashboard.Option

	// Logger hears of suspensions and of trouble with Valkey. The default is [slog.Default].
	Logger *slog.Logger
}

// withDefaults returns c with every default filled in.
func (c Config) withDefaults() Config {
	layout := store.DefaultLayout()
	c.URL = cmp.Or(strings.TrimSpace(c.URL), strings.TrimSpace(os.Getenv("VALKEY_URL")))
	c.Webhook = strings.TrimSpace(c.Webhook)
	c.Prefix, c.Location = cmp.Or(c.Prefix, layout.Prefix), cmp.Or(c.Location, layout.Location)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

// check finds the mistakes that would make a package panic, or that only the
// whole configuration shows.
func (c *Config) check() error {
	layout := store.DefaultLayout()
	layout.Prefix = c.Prefix
	if err := layout.Check(); err != nil {
		return fmt.Errorf("Config.Prefix: %w", err)
	}
	if c.Webhook != "" {
		if err := webhook.Check(c.Webhook); err != nil {
			return fmt.Errorf("Config.Webhook: %w", err)
		}
	}
	switch {
	case c.URL == "" && (c.Webhook != "" || c.OnChange != nil):
		return errors.New("Config.Webhook and Config.OnChange need stored stats; set Config.URL or VALKEY_URL")
	case c.Forward != nil && arg.IsNil(c.Forward):
		return errors.New("Config.Forward holds a nil pointer")
	case slices.ContainsFunc(c.Readers, arg.IsNil):
		return errors.New("Config.Readers has a nil reader")
	case slices.ContainsFunc(c.Dashboard, arg.IsNil):
		return errors.New("Config.Dashboard has a nil option")
	}
	return nil
}
