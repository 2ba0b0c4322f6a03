package follower

import (
	"cmp"
	"context"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// An SDK dates a series from its instrument's start, so an engine that an app
// sets up in its second week looks a week old. To tell it from a stream that went
// unheard for a week, each writer has a stream without points under this name,
// which no engine can have. Its base says since when the writer has been followed.
const roll = ""

// findBases gives jobs their bases for today, by sealing earlier days until one
// has a base to build on. It returns the jobs for which that succeeded, and one
// for each writer's roll.
func (r *run) findBases(ctx context.Context, today time.Time, jobs []*job) (found []*job) {
	yesterday := r.store.PreviousDay(today)
	jobs = append(rollsOf(jobs), jobs...)
	marks := map[*job][]string{}   // of the days sealed so far
	followed := map[string]int64{} // by writer: its roll's from
	unsure := map[string]bool{}    // writers whose roll could not be read

	for day := yesterday; len(jobs) > 0; day = r.store.PreviousDay(day) {
		days := make([]store.StreamDay, len(jobs))
		for i, j := range jobs {
			days[i] = store.StreamDay{Stream: j.Stream, Day: day}
		}
		// An empty ledger proves nothing once it could have expired.
		last := r.now.Sub(r.store.PreviousDay(day)) > store.LedgerTTL-maxSkew

		var older []*job
		for i, seal := range r.store.Seal(ctx, days) {
			j := jobs[i]
			if seal.Err != nil {
				r.fail(seal.Err)
				unsure[j.Writer] = unsure[j.Writer] || j.Engine == roll
				continue
			}
			known := r.memos.get(j.Stream, day)
			marks[j] = append(marks[j], finalMark(seal, known))

			b, ok := parseBase(cmp.Or(seal.Base, known.base))
			switch {
			case ok:
				// A Valkey that has lost the roll has lost the engines' bases too.
				if j.Engine == roll && seal.Base != "" {
					followed[j.Writer] = b.from
				}
			case seal.Lost: // some calls were counted, but nothing says how many
				b = base{from: today.Unix()}
			case j.began < day.Unix() && !last:
				older = append(older, j)
				continue
			case j.began < yesterday.Unix() && unsure[j.Writer]:
				continue
			default:
				b = base{from: cmp.Or(followed[j.Writer], yesterday.Unix())}
			}
			j.base = b.after(marks[j])
			found = append(found, j)
		}
		jobs = older
	}
	return found
}

func rollsOf(jobs []*job) (rolls []*job) {
	byWriter := map[string]*job{}
	for _, j := range jobs {
		if byWriter[j.Writer] == nil {
			s := &sample{StreamDay: j.StreamDay, at: j.at, began: j.began}
			s.Engine = roll
			byWriter[j.Writer] = &job{sample: s}
			rolls = append(rolls, byWriter[j.Writer])
		}
	}
	return rolls
}

// finalMark returns what a sealed day has counted, even if Valkey has lost that.
func finalMark(seal store.Seal, known memo) string {
	if seal.Base != "" && !seal.Lost {
		return seal.Mark
	}
	mark, acked := schema.RowOf(seal.Mark), schema.RowOf(known.totals)
	mark.Raise(&acked)
	return schema.Pack(mark[:])
}
