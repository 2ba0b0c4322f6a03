package watch

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/webhook"
)

// defaultInterval is the exporter's, so reading more often finds little that is new.
const defaultInterval = 5 * time.Second

// An Option configures [New].
type Option func(*config)

type config struct {
	interval time.Duration
	onDemand bool
	engines  []string
	onChange []func(Change)
	webhooks []string
	log      *slog.Logger

	// A scan for new engines walks every key in the database, so the next waits
	// scanRest times as long as the last took. That bounds the share of Valkey's time.
	scanRest       time.Duration
	longestPause   time.Duration // while idle
	pausePerEngine time.Duration
}

// OnChange calls f with each [Change], one at a time and in order, from a
// goroutine of f's own: a slow f delays nothing else, and a panic in it is
// logged. What is already wrong at the first read counts as a change. The
// option may be repeated.
func OnChange(f func(Change)) Option { return func(c *config) { c.onChange = append(c.onChange, f) } }

// WithWebhook posts each [Change] to url, in the form that Slack and Mattermost
// take, and tries a failed post again. No log or error shows the URL. An empty one
// posts nothing.
//
// Watchers with the same URL keep in Valkey what they have told, so a change is
// posted once across replicas and restarts. A Watcher that cannot write to Valkey
// posts by itself, since it cannot know that a peer has. So while Valkey is down,
// each one posts that the stats have stopped.
func WithWebhook(url string) Option {
	return func(c *config) {
		if url := strings.TrimSpace(url); url != "" {
			c.webhooks = append(c.webhooks, url)
		}
	}
}

// WithInterval sets how often the stats are read. The default is 5 s.
func WithInterval(d time.Duration) Option { return func(c *config) { c.interval = d } }

// OnDemand reads only when [Watcher.Wait] is called, and then at most once in an
// interval. It suits pages that nobody may be looking at. Nothing runs between
// calls, so without [OnChange] or [WithWebhook] the Watcher needs no closing.
func OnDemand() Option { return func(c *config) { c.onDemand = true } }

// InEveryReplica keeps the load on Valkey low, for a Watcher that runs in each of a
// server's replicas. The server calls [Watcher.Wake] with each search. While nothing
// wakes the Watcher and the stats do not change, its pauses double, up to five
// minutes. It also scans less often, and reads at most 50 engines a second.
func InEveryReplica() Option {
	return func(c *config) { c.scanRest, c.longestPause, c.pausePerEngine = 250, 5*time.Minute, time.Second/50 }
}

// WithEngines watches only these engines, and so never scans the database for
// others. The default is every engine that has stats.
func WithEngines(names ...string) Option {
	return func(c *config) { c.engines = append(c.engines, names...) }
}

// WithLogger sets where the Watcher says that a read or a post has failed. The
// default is [slog.Default].
func WithLogger(log *slog.Logger) Option { return func(c *config) { c.log = log } }

func newConfig(opts []Option) (config, error) {
	c := config{interval: defaultInterval, scanRest: 25, log: slog.Default()}
	if err := arg.Apply(&c, opts); err != nil {
		return c, err
	}
	for _, url := range c.webhooks {
		if err := webhook.Check(url); err != nil {
			return c, err
		}
	}
	c.engines = slices.Compact(slices.Sorted(slices.Values(c.engines)))
	switch {
	case c.interval <= 0:
		return c, fmt.Errorf("the interval is %v, and must be positive", c.interval)
	case slices.Contains(c.engines, ""):
		return c, errors.New("an engine's name is empty")
	case slices.ContainsFunc(c.onChange, func(f func(Change)) bool { return f == nil }):
		return c, errors.New("the OnChange function is nil")
	case c.log == nil:
		return c, errors.New("the logger is nil")
	}
	return c, nil
}
