package stats

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/errgroup"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

const (
	batchDays = 256 // days in one pipeline
	pipelines = 8   // in flight at once
)

var (
	errNotHash   = errors.New("not a hash")
	errForbidden = errors.New("this user may not read it")
)

// An address names one engine's day.
type address struct {
	engine string
	plan   *plan
	exists bool // a scan has seen its hash or its detail
}

// A fetcher reads days in batches while more are being added, so that decoding
// overlaps with the server's work.
type fetcher struct {
	ctx   context.Context
	group *errgroup.Group
	src   source
	batch []address

	mu       sync.Mutex
	days     [][]Day // by batch
	problems []Problem
}

// newFetcher also returns a context that ends when a batch fails.
func newFetcher(ctx context.Context, src source) (*fetcher, context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(pipelines)
	return &fetcher{ctx: ctx, group: group, src: src}, ctx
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
	return Result{Days: slices.Concat(f.days...), Problems: f.problems}, err
}

func (f *fetcher) fetch(batch []address) error {
	keys := make([]store.Keys, len(batch))
	commands := make(valkey.Commands, 0, 3*len(batch))
	get := func(key string, fields []string) {
		if key != "" {
			commands = append(commands, f.src.client.B().Hmget().Key(key).Field(fields...).Build())
		}
	}
	for i, at := range batch {
		keys[i] = f.src.layout.Keys(at.engine, at.plan.start)
		if schema.CheckName(at.engine) != nil { // only another tracker writes such a name
			keys[i] = store.Keys{Hash: keys[i].Hash}
		}
		if len(at.plan.minuteFields) == 0 {
			keys[i].Minutes = ""
		}
		get(keys[i].Hash, store.HashFields[:])
		get(keys[i].Detail, at.plan.detailFields)
		get(keys[i].Minutes, at.plan.minuteFields)
	}

	b := replies{left: f.src.client.DoMulti(f.ctx, commands...)}
	days := make([]Day, 0, len(batch))
	for i, at := range batch {
		if day, found := b.day(at, keys[i]); found {
			days = append(days, day)
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.days = append(f.days, days)
	f.problems = append(f.problems, b.problems...)
	return b.err
}

// replies turns one pipeline's replies into days.
type replies struct {
	left     []valkey.ValkeyResult
	decoder  decoder
	values   []string // of the current day's replies; reused for the next
	engine   string   // whose replies are next
	problems []Problem
	err      error // the first failure that is not one key's own
}

// day consumes the replies for one day's keys. A key with an empty name was not read.
func (r *replies) day(at address, keys store.Keys) (day Day, found bool) {
	r.engine, r.values = at.engine, r.values[:0]
	hash, detail := r.next(keys.Hash, false), r.next(keys.Detail, true)
	known := len(r.problems)
	minutes := r.next(keys.Minutes, true)
	if detail == nil {
		r.problems = r.problems[:known] // minutes are of no use without the detail
	}
	if hash == nil {
		return day, false
	}
	day = Day{Engine: at.engine, Start: at.plan.start}
	var fromDetail Totals
	var err error
	day.Detail, fromDetail, err = r.decoder.detail(detail, at.plan)
	r.report(keys.Detail, err)
	if day.Detail != nil {
		day.Detail.Minutes, err = r.decoder.minutes(minutes, at.plan)
		r.report(keys.Minutes, err)
	}

	if !blank(hash) || at.exists && blank(detail) {
		day.Totals, err = decodeTotals(hash)
		r.report(keys.Hash, err)
		if err != nil {
			return day, false
		}
	} else if day.Detail == nil {
		return day, false
	}
	// The hash counts every call that the detail does, unless it was evicted.
	if fromDetail.Queries > day.Queries {
		day.Totals = fromDetail
	}
	return day, true
}

// next returns the values that were read from key, or nil if there are none to
// use. An ACL may allow a daily hash but not its siblings, the detail and the minutes.
func (r *replies) next(key string, isSibling bool) []string {
	if key == "" {
		return nil
	}
	messages, err := r.left[0].ToArray()
	r.left = r.left[1:]
	switch refusal, refused := valkey.IsValkeyErr(err); {
	case refused && strings.HasPrefix(refusal.Error(), "WRONGTYPE"):
		r.report(key, errNotHash)
	case refused && isSibling && strings.HasPrefix(refusal.Error(), "NOPERM"):
		r.report(key, errForbidden)
	case r.err == nil:
		r.err = err
	}
	if err != nil {
		return nil
	}
	first := len(r.values)
	for i := range messages {
		value, _ := messages[i].ToString() // empty for a missing field
		r.values = append(r.values, value)
	}
	return r.values[first:]
}

func (r *replies) report(key string, err error) {
	if err != nil {
		r.problems = append(r.problems, Problem{Key: key, Reason: err.Error(), Engine: r.engine})
	}
}
