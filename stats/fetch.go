package stats

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/errgroup"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

const (
	batchDays = 256 // days in one pipeline
	pipelines = 8   // in flight at once, so that decoding overlaps with the server's work
)

// An address names one engine's day.
type address struct {
	engine string
	plan   *plan
	exists bool // a scan has seen its hash or its detail
}

// A storedDay is what Valkey has at an address.
type storedDay struct {
	address
	hash, detail, minutes storedKey
}

// A storedKey is the values that were read from a key, or why they cannot be used.
type storedKey struct {
	name    string
	values  []string // nil if the key was not read
	problem error
}

// fetch returns the days that have stats, in the order of their addresses.
func (s *source) fetch(ctx context.Context, addresses []address) (days []Day, problems []Problem, err error) {
	batches := slices.Collect(slices.Chunk(addresses, batchDays))
	daysOf, problemsOf := make([][]Day, len(batches)), make([][]Problem, len(batches))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(pipelines)
	for i, batch := range batches {
		g.Go(func() error {
			stored, err := s.readBatch(ctx, batch)
			for _, d := range stored {
				if day, found := d.decode(); found {
					daysOf[i] = append(daysOf[i], day)
				}
				problemsOf[i] = append(problemsOf[i], d.problems()...)
			}
			return err
		})
	}
	err = g.Wait()
	return slices.Concat(daysOf...), slices.Concat(problemsOf...), err
}

// readBatch takes one pipeline. It fails for any error that is not one key's own.
func (s *source) readBatch(ctx context.Context, batch []address) ([]storedDay, error) {
	var commands valkey.Commands
	var targets []*storedKey // of each command
	get := func(target *storedKey, name string, fields []string) {
		target.name, targets = name, append(targets, target)
		commands = append(commands, s.client.B().Hmget().Key(name).Field(fields...).Build())
	}
	days := make([]storedDay, len(batch))
	for i, at := range batch {
		d, keys := &days[i], s.layout.Keys(at.engine, at.plan.start)
		d.address = at
		get(&d.hash, keys.Hash, store.HashFields[:])
		if schema.CheckName(at.engine) != nil {
			continue // only another tracker writes such a name
		}
		get(&d.detail, keys.Detail, at.plan.detailFields)
		if len(at.plan.minuteFields) > 0 {
			get(&d.minutes, keys.Minutes, at.plan.minuteFields)
		}
	}

	for i, reply := range s.client.DoMulti(ctx, commands...) {
		var err error
		key := targets[i]
		switch key.values, err = reply.AsStrSlice(); {
		case err == nil:
		case strings.HasPrefix(err.Error(), "WRONGTYPE"):
			key.problem = errors.New("not a hash")
		case strings.HasPrefix(err.Error(), "NOPERM") && !strings.HasPrefix(key.name, s.layout.KeyPrefix()):
			// An ACL may allow the daily hashes, but not their details and minutes.
			key.problem = errors.New("this user may not read it")
		default:
			return nil, err
		}
	}
	return days, nil
}

func (d *storedDay) problems() (problems []Problem) {
	if d.detail.values == nil {
		d.minutes.problem = nil // minutes are of no use without the detail
	}
	for _, key := range []storedKey{d.hash, d.detail, d.minutes} {
		if key.problem != nil {
			problems = append(problems, Problem{Key: key.name, Reason: key.problem.Error(), Engine: d.engine})
		}
	}
	return problems
}
