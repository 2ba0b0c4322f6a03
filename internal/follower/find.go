package follower

import (
	"context"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// longestSilence is the longest that a running process is expected to go without
// an export; OTel's default interval is a minute. It tells a new stream from one
// whose records Valkey has lost. A larger value would risk counting more calls
// twice, and a smaller one would leave out the first export of slow senders.
const longestSilence = 10 * time.Minute

// findBases gives a base to each job of one day: that of the stream's latest
// checkpoint if it is of this day, and otherwise one derived from earlier days.
// It returns the jobs that have one.
func (d *delivery) findBases(ctx context.Context, jobs []*job) (found []*job) {
	stored := make([]*store.StoredCheckpoint, len(jobs))
	for i, j := range jobs {
		stored[i] = &store.StoredCheckpoint{Stream: j.Stream}
	}
	d.store.ReadCheckpoints(ctx, stored)

	var firstOfDay []*job
	for i, j := range jobs {
		// A damaged checkpoint is as good as none, and must not stop the counting.
		if d.fail(stored[i].Err); store.IsOutage(stored[i].Err) {
			continue
		}
		c := stored[i].Checkpoint
		if c.IsAheadOf(j.from.Checkpoint) && d.isSound(c) {
			j.from = checkpoint{Checkpoint: c}
		}
		if j.origin == earlierDays && j.from.Day.Equal(j.Day) {
			j.origin = inLedger
		}
		j.neverCounted = c.Base != "" && c.Day.Before(j.Day) || j.isNew(stored[i], d.now)
		if j.from.Day.Before(j.Day) {
			firstOfDay = append(firstOfDay, j)
		} else {
			found = append(found, j)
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
func (j *job) isNew(stored *store.StoredCheckpoint, now time.Time) bool {
	young := j.points[0].at-j.earliestStart() <= milli(longestSilence.Milliseconds())
	writerKnown := !stored.Created.IsZero() && now.Sub(stored.Created) > longestSilence
	return stored.Base == "" && (young || writerKnown)
}

// openDay works out the bases for streams' first points of a day. It seals
// earlier days, latest first, until one has a base, and adds their marks to it.
func (d *delivery) openDay(ctx context.Context, jobs []*job) (opened []*job) {
	if len(jobs) == 0 {
		return nil
	}
	today := jobs[0].Day
	marks := map[*job][]schema.Row{} // of the days sealed so far

	for day := d.store.PreviousDay(today); len(jobs) > 0; day = d.store.PreviousDay(day) {
		days := make([]store.StreamDay, len(jobs))
		for i, j := range jobs {
			days[i] = store.StreamDay{Stream: j.Stream, Day: day}
		}
		// An empty ledger proves nothing once it could have expired.
		olderExpired := d.now.Sub(d.store.PreviousDay(day)) > store.LedgerTTL-maxSkew

		var older []*job
		for i, seal := range d.store.Seal(ctx, days) {
			j := jobs[i]
			if d.fail(seal.Err); seal.Err != nil {
				continue
			}
			b, hasBase := j.baseOn(day, seal)
			mark := schema.RowOf(seal.Mark)
			mark.Raise(new(b.dayTotals())) // in case the mark was lost
			marks[j] = append(marks[j], mark)

			mayBeEarlier := j.from.Base != "" && j.from.Day.Before(day) || j.earliestStart() < milliOf(day)
			switch {
			case hasBase: // the search is over
			case mayBeEarlier && !olderExpired && (j.neverCounted || !seal.Lost):
				older = append(older, j)
				continue
			case j.neverCounted && j.from.Base == "":
				// A new stream: all its calls count, except those in a direct Writer's marks.
			case len(marks[j]) == 1 && seal.Counted && !seal.Lost:
				// Yesterday's ledger is whole, and so its marks are all that was counted.
				b.countFrom = day.Unix()
			default: // nothing says what earlier days have
				b.countFrom = today.Unix()
			}
			for _, mark := range marks[j] {
				b.baseline.Add(&mark)
			}
			b.lostAt, b.presumed = 0, schema.Row{}
			j.from = checkpoint{Checkpoint: b.checkpoint(today)}
			opened = append(opened, j)
		}
		jobs = older
	}
	return opened
}

// baseOn returns the stream's base on an earlier day, from the day's ledger or
// else from the checkpoint.
func (j *job) baseOn(day time.Time, seal store.Seal) (b base, ok bool) {
	stored := seal.Base
	if stored == "" && j.from.Day.Equal(day) {
		stored = j.from.Base
	}
	b, err := parseBase(stored, day)
	return b, err == nil
}
