package stats

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/otelsearch/otelsearch/internal/store"
)

// Location returns the time zone in which the stats' days end. Without
// [WithLocation], it is the writers' zone as of the latest read or [Reader.Ping],
// and UTC before that.
func (r *Reader) Location() *time.Location { return r.zone.Load() }

// Ping connects, and learns the writers' time zone.
func (r *Reader) Ping(ctx context.Context) error {
	_, err := r.open(ctx)
	return err
}

// currentLayout returns the layout in the zone that the stats are to be read
// in, and a problem if that is not the writers'.
func (r *Reader) currentLayout(ctx context.Context, client valkey.Client) (store.Layout, []Problem, error) {
	layout := r.layout
	stored, err := store.ReadZone(ctx, client, layout)
	switch {
	case err != nil:
		return layout, nil, err
	case !r.zoneGiven:
		// An evicted key does not mean that the writers have moved to UTC. An
		// unchanged zone keeps its pointer, so that times stay comparable with ==.
		layout.Location = r.Location()
		if loc := cmp.Or(stored.Location, layout.Location); loc.String() != layout.Location.String() {
			layout.Location = loc
			r.zone.Store(loc)
		}
	case !stored.Agrees(layout.Location):
		return layout, []Problem{{Key: layout.ZoneKey(), WrongZone: true, Reason: fmt.Sprintf(
			"the writers' time zone is %s, so days and hours read in %s are wrong; give no zone, to use theirs",
			stored.Location, layout.Location)}}, nil
	}
	return layout, nil, nil
}
