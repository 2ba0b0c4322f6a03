package follower

import (
	"context"
	"errors"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// longestSilence is the longest that a running process is expected to go without
// an export; OTel's default interval is a minute. It tells a new stream from one
// whose records Valkey has lost. A larger value would risk counting more calls
// twice, and a smaller one would leave out the first export of slow senders.
const longestSilence = 10 * time.Minute

// findBases gives each task of one day the best base that there is: that of the
// stream's latest checkpoint or, if this is of an earlier day, one worked out
// from the days before. It returns the tasks for which that succeeded.
func (d *delivery) findBases(ctx context.Context, tasks []*task) (found []*task) {
	if len(tasks) == 0 {
		return nil
	}
	stored := make([]*store.StoredCheckpoint, len(tasks))
	for i, t := range tasks {
		stored[i] = &store.StoredCheckpoint{Stream: t.Stream}
	}
	d.store.ReadCheckpoints(ctx, stored)

	var firstOfDay []*task
	for i, t := range tasks {
		// A damaged checkpoint is as good as none, and must not stop the counting.
		if d.fail(stored[i].Err); stored[i].Err != nil && !errors.Is(stored[i].Err, store.ErrBadKey) {
			continue
		}
		c := stored[i].Checkpoint
		if c.IsAheadOf(t.from.Checkpoint) && d.isSound(c) {
			t.from = checkpoint{Checkpoint: c}
		}
		if t.origin == earlierDays && t.from.Day.Equal(t.Day) {
			t.origin = inLedger
		}
		t.neverCounted = c.Base != "" && c.Day.Before(t.Day) || t.isNew(stored[i], d.now)
		if t.from.Day.Before(t.Day) {
			firstOfDay = append(firstOfDay, t)
		} else {
			found = append(found, t)
		}
	}
	return append(found, d.openDay(ctx, firstOfDay)...)
}

// isSound reports whether a stored checkpoint can be read, and has a likely date.
func (d *delivery) isSound(c store.Checkpoint) bool {
	_, err := parseBase(c.Base, c.Day)
	return err == nil && c.Day.Before(d.now.Add(maxAge))
}

// isNew reports whether a stream's lack of a checkpoint shows that no Follower
// has heard of it, rather than that Valkey has evicted the checkpoint.
//
// Its age alone cannot tell, because an SDK dates a series from its instrument's
// start: an engine that a process sets up in its second week looks a week old.
func (t *task) isNew(stored *store.StoredCheckpoint, now time.Time) bool {
	young := t.points[0].at-t.earliestStart() <= milli(longestSilence.Milliseconds())
	writerKnown := !stored.Created.IsZero() && now.Sub(stored.Created) > longestSilence
	return stored.Base == "" && (young || writerKnown)
}

// openDay works out the bases for streams' first points of a day. It seals
// earlier days, latest first, until one has a base, and adds their marks to it.
func (d *delivery) openDay(ctx context.Context, tasks []*task) (opened []*task) {
	if len(tasks) == 0 {
		return nil
	}
	today := tasks[0].Day
	marks := map[*task][]schema.Row{} // of the days sealed so far

	for day := d.store.PreviousDay(today); len(tasks) > 0; day = d.store.PreviousDay(day) {
		days := make([]store.StreamDay, len(tasks))
		for i, t := range tasks {
			days[i] = store.StreamDay{Stream: t.Stream, Day: day}
		}
		// An empty ledger proves nothing once it could have expired.
		olderExpired := d.now.Sub(d.store.PreviousDay(day)) > store.LedgerTTL-maxSkew

		var older []*task
		for i, seal := range d.store.Seal(ctx, days) {
			t := tasks[i]
			if d.fail(seal.Err); seal.Err != nil {
				continue
			}
			b, hasBase := t.baseOn(day, seal)
			mark := schema.RowOf(seal.Mark)
			mark.Raise(new(b.dayTotals())) // in case the mark was lost
			marks[t] = append(marks[t], mark)

			mayBeEarlier := t.from.Base != "" && t.from.Day.Before(day) || t.earliestStart() < milliOf(day)
			switch {
			case hasBase:
			case mayBeEarlier && !olderExpired && (t.neverCounted || !seal.Lost):
				older = append(older, t)
				continue
			case t.neverCounted && t.from.Base == "":
				// All its calls count, but for those in a direct Writer's marks.
			case len(marks[t]) == 1 && seal.Counted && !seal.Lost:
				// Yesterday's ledger is whole, and so its marks are all that was counted.
				b.countFrom = day.Unix()
			default:
				b.countFrom = today.Unix()
			}
			b.startNextDay(marks[t])
			t.from = checkpoint{Checkpoint: b.checkpoint(today)}
			opened = append(opened, t)
		}
		tasks = older
	}
	return opened
}

// baseOn returns the stream's base on an earlier day, from the day's ledger or
// else from the checkpoint.
func (t *task) baseOn(day time.Time, seal store.Seal) (b base, ok bool) {
	stored := seal.Base
	if stored == "" && t.from.Day.Equal(day) {
		stored = t.from.Base
	}
	b, err := parseBase(stored, day)
	return b, err == nil
}
