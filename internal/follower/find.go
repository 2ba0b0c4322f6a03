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

// findBases returns the jobs of one day for which it has a base: that of the
// stream's latest checkpoint if it is of this day, or else one derived from earlier days.
func (d *delivery) findBases(ctx context.Context, jobs []*job) (found []*job) {
	var unknown, firstOfDay []*job
	var streams []store.Stream
	for _, j := range jobs {
		// With the ledger gone, only the stored checkpoint tells what peers have counted.
		if j.from.Day.Equal(j.Day) && j.origin != lostFromLedger {
			found = append(found, j)
		} else {
			unknown, streams = append(unknown, j), append(streams, j.Stream)
		}
	}
	for i, stored := range d.store.ReadCheckpoints(ctx, streams) {
		j := unknown[i]
		if stored.IsAheadOf(j.from.Checkpoint) && d.isSound(stored.Checkpoint) {
			j.from = checkpoint{Checkpoint: stored.Checkpoint}
		}
		j.neverCounted = stored.Base != "" && stored.Day.Before(j.Day) || j.isNew(stored, d.now)
		switch d.fail(stored.Err); {
		case store.IsOutage(stored.Err): // but a damaged key is as good as none, and must not stop the counting
		case j.from.Day.Before(j.Day):
			firstOfDay = append(firstOfDay, j)
		case j.from.Day.After(j.Day):
			d.postpone(j)
		default:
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
func (j *job) isNew(stored store.StoredCheckpoint, now time.Time) bool {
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
	yesterday := d.store.PreviousDay(jobs[0].Day)
	marks := map[*job]schema.Row{} // summed over the days sealed so far

	for day := yesterday; len(jobs) > 0; day = d.store.PreviousDay(day) {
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
			if seal.Base == "" && j.from.Day.Equal(day) {
				seal.Base = j.from.Base // the checkpoint stands in for a lost ledger
			}
			b, err := parseBase(seal.Base, day)
			counted := schema.RowOf(seal.Mark)
			counted.Raise(new(b.dayTotals())) // in case the mark was lost
			counted.Add(new(marks[j]))

			mayBeEarlier := j.from.Base != "" && j.from.Day.Before(day) || j.earliestStart() < milliOf(day)
			switch {
			case err == nil: // the day has a base, so the search is over
			case mayBeEarlier && !olderExpired && (j.neverCounted || !seal.Lost):
				older, marks[j] = append(older, j), counted
				continue
			case j.neverCounted && j.from.Base == "":
				// A new stream: all its calls count, except those in a direct Writer's marks.
			case day.Equal(yesterday) && seal.Counted && !seal.Lost:
				// Yesterday's ledger is whole, and so its marks are all that was counted.
				b.countFrom = day.Unix()
			default: // nothing says what earlier days have
				b.countFrom = j.Day.Unix()
			}
			b.baseline.Add(&counted)
			b.lostAt, b.presumed = 0, schema.Row{}
			j.from, j.origin = checkpoint{Checkpoint: b.checkpoint(j.StreamDay)}, earlierDays
			opened = append(opened, j)
		}
		jobs = older
	}
	return opened
}
