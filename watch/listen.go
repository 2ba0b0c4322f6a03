package watch

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"

	"github.com/otelsearch/otelsearch/internal/webhook"
)

const (
	// backlog is how many refreshes' changes may wait for one listener. It bounds
	// the memory that a listener which never returns can hold.
	backlog = 1024

	// maxPosts is the most posts for one refresh. When a whole fleet fails at once,
	// the rest share a last one, since chat servers take about a post a second.
	maxPosts = 20
)

// listeners pass changes on, each from its own goroutine.
type listeners struct {
	queues []chan []Change
	log    *slog.Logger
}

func (c *config) startListeners(ctx context.Context) listeners {
	l := listeners{log: c.log}
	for _, f := range c.onChange {
		l.start(ctx, func(changes []Change) {
			for _, change := range changes {
				if ctx.Err() == nil {
					l.call(f, change)
				}
			}
		})
	}
	for _, hook := range c.hooks {
		l.start(ctx, func(changes []Change) {
			for _, text := range posts(changes) {
				hook.Post(ctx, text, c.log)
			}
		})
	}
	return l
}

func (l *listeners) start(ctx context.Context, listen func([]Change)) {
	queue := make(chan []Change, backlog)
	l.queues = append(l.queues, queue)
	go func() {
		for {
			select {
			case changes := <-queue:
				listen(changes)
			case <-ctx.Done():
				return
			}
		}
	}()
}

func (l *listeners) tell(changes []Change) {
	if len(changes) == 0 {
		return
	}
	for _, queue := range l.queues {
		select {
		case queue <- changes:
		default:
			l.log.Error("dropped changes, because an OnChange function or a webhook is stuck", "changes", len(changes))
		}
	}
}

// call keeps a panic in f from ending a process that is serving searches.
func (l *listeners) call(f func(Change), c Change) {
	defer func() {
		if v := recover(); v != nil {
			l.log.Error("an OnChange function panicked", "panic", v, "stack", string(debug.Stack()))
		}
	}()
	f(c)
}

// posts returns the chat messages for one refresh's changes.
func posts(changes []Change) (texts []string) {
	var rest []Change
	if len(changes) > maxPosts {
		changes, rest = changes[:maxPosts-1], changes[maxPosts-1:]
	}
	for _, c := range changes {
		c.Text = webhook.Escape(c.Text)
		texts = append(texts, c.sentence(webhook.Code(c.Engine)))
	}
	if len(rest) == 0 {
		return texts
	}
	// Only the first change can be about the stats, so these are about engines.
	names := map[Kind][]string{}
	for _, c := range rest {
		names[c.Kind] = append(names[c.Kind], webhook.Code(c.Engine))
	}
	var lines []string
	for _, kind := range []Kind{Degraded, Recovered} {
		if all := names[kind]; len(all) > 0 {
			line := fmt.Sprintf("%d more %s: %s", len(all), kind, strings.Join(all[:min(len(all), maxPosts)], ", "))
			if len(all) > maxPosts {
				line += ", …"
			}
			lines = append(lines, line)
		}
	}
	return append(texts, strings.Join(lines, "\n"))
}
