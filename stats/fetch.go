package stats

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/errgroup"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

const (
	batchDays = 256 // days in one pipeline
	pipelines = 8   // in flight at once
)

// An address names one engine's day.
type address struct {
	engine string
	start  time.Time
	exists bool // a scan has seen its key
}

// A fetcher reads days in batches while more are being added, so that decoding
// overlaps with the server's work.
type fetcher struct {
	ctx       context.Context
	group     *errgroup.Group
	client    valkey.Client
	layout    store.Layout
	hoursFrom time.Time // zero for no hours
	batch     []address

	mu     sync.Mutex
	result Result
}

// newFetcher also returns a context that ends when a batch fails.
func newFetcher(ctx context.Context, client valkey.Client, layout store.Layout) (*fetcher, context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(pipelines)
	return &fetcher{ctx: ctx, group: group, client: client, layout: layout}, ctx
}

func (f *fetcher) add(at address) {
	if f.batch = append(f.batch, at); len(f.batch) == batchDays {
		f.flush()
	}
}

func (f *fetcher) flush() {
	if batch := f.batch; len(batch) > 0 {
		f.batch = nil
		f.group.Go(func() error { return f.fetch(batch) })
	}
}

func (f *fetcher) wait() (Result, error) {
	f.flush()
	err := f.group.Wait()
	return f.result, err
}

func (f *fetcher) fetch(batch []address) error {
	keys := make([]store.Keys, len(batch))
	commands := make(valkey.Commands, 0, 2*len(batch))
	for i, at := range batch {
		keys[i] = f.layout.Keys(at.engine, at.start)
		commands = append(commands, f.client.B().Hmget().Key(keys[i].Hash).Field(store.HashFields[:]...).Build())
		if schema.CheckName(at.engine) != nil { // only another tracker writes such a name
			keys[i].Detail = ""
			continue
		}
		fields := detailFields
		if f.hoursFrom.IsZero() || at.start.Before(f.hoursFrom) {
			fields = fields[:firstHourField]
		}
		commands = append(commands, f.client.B().Hmget().Key(keys[i].Detail).Field(fields...).Build())
	}
	replies := f.client.DoMulti(f.ctx, commands...)

	var problems []Problem
	// next returns the next reply's values, or none if only that key is at fault.
	next := func(key string, isDetail bool) ([]string, error) {
		values, err := replies[0].AsStrSlice()
		replies = replies[1:]
		switch refusal, refused := valkey.IsValkeyErr(err); {
		case refused && strings.HasPrefix(refusal.Error(), "WRONGTYPE"):
			problems = append(problems, Problem{key, "not a hash"})
		case refused && isDetail && strings.HasPrefix(refusal.Error(), "NOPERM"):
			problems = append(problems, Problem{key, "this user may not read it"})
		default:
			return values, err
		}
		return nil, nil
	}

	days := make([]Day, 0, len(batch))
	for i, at := range batch {
		hash, err := next(keys[i].Hash, false)
		var detail []string
		if err == nil && keys[i].Detail != "" {
			detail, err = next(keys[i].Detail, true)
		}
		if err != nil {
			return err
		}
		if hash == nil || blank(hash) && !at.exists {
			continue
		}
		day := Day{Engine: at.engine, Start: at.start}
		if day.Totals, err = decodeTotals(hash); err != nil {
			problems = append(problems, Problem{keys[i].Hash, err.Error()})
			continue
		}
		if day.Detail, err = decodeDetail(detail, at.start); err != nil {
			problems = append(problems, Problem{keys[i].Detail, err.Error()})
		}
		days = append(days, day)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.result.Days = append(f.result.Days, days...)
	f.result.Problems = append(f.result.Problems, problems...)
	return nil
}
