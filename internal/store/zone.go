package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
)

// zoneHold is how long a stored zone stands against a writer that has another.
// It outlasts a few missed renewals, so that one stray writer cannot make
// readers flip between zones, yet a fleet that moves to a new zone is soon
// followed.
const zoneHold = 5 * ResendEvery

// ErrOtherZone marks a writer whose days end at another time than its peers'.
var ErrOtherZone = errors.New("the writers' time zones differ")

// ZoneKey returns the key of the hash that names the writers' time zone.
func (l Layout) ZoneKey() string { return l.BarePrefix() + "_zone" }

// A Zone is the stored time zone. Its Location is nil if none is stored.
type Zone struct {
	Location *time.Location
	renewed  time.Time
}

// ReadZone returns the zone that writers have stored for l's prefix. A key that
// is damaged, or that this user may not read, counts as none.
func ReadZone(ctx context.Context, client valkey.Client, l Layout) (Zone, error) {
	values, err := client.Do(ctx, client.B().Hmget().Key(l.ZoneKey()).Field("name", "offset", "renewed").Build()).AsStrSlice()
	if err != nil {
		if strings.HasPrefix(err.Error(), "WRONGTYPE") || strings.HasPrefix(err.Error(), "NOPERM") {
			err = nil
		}
		return Zone{}, err
	}
	offset, errOffset := strconv.Atoi(values[1])
	unix, errRenewed := strconv.ParseInt(values[2], 10, 64)
	if errOffset != nil || errRenewed != nil || max(offset, -offset) > 24*60*60 {
		return Zone{}, nil // the next writer replaces it
	}
	renewed := time.Unix(unix, 0)

	// A name such as "Local" means another zone on each machine, or none. The
	// offset then stands in for it.
	loc, err := time.LoadLocation(values[0])
	if err != nil || loc == time.Local || offsetAt(renewed, loc) != offset {
		loc = FixedZone(offset)
	}
	return Zone{loc, renewed}, nil
}

// Agrees reports whether loc had z's UTC offset when z was last renewed, or no
// zone is stored. Names are not compared, since a zone has many.
func (z Zone) Agrees(loc *time.Location) bool {
	return z.Location == nil || offsetAt(z.renewed, z.Location) == offsetAt(z.renewed, loc)
}

// KeepZone stores the time zone for readers. A writer calls it after its first
// write, and again every ResendEvery while it has totals to send. While writers
// in another zone are at work, it leaves theirs and returns an ErrOtherZone.
func (s Store) KeepZone(ctx context.Context) error {
	client, err := s.Client(ctx)
	if err != nil {
		return err
	}
	stored, err := ReadZone(ctx, client, s.Layout)
	if err != nil {
		return err
	}
	now := time.Now()
	if !stored.Agrees(s.Location) && now.Sub(stored.renewed).Abs() < zoneHold {
		return fmt.Errorf("%w: this one ends days in %s, and another in %s; give them all the same", ErrOtherZone, s.Location, stored.Location)
	}
	replies := client.DoMulti(ctx,
		client.B().Hset().Key(s.ZoneKey()).FieldValue().
			FieldValue("name", s.Location.String()).
			FieldValue("offset", strconv.Itoa(offsetAt(now, s.Location))).
			FieldValue("renewed", strconv.FormatInt(now.Unix(), 10)).Build(),
		client.B().Expire().Key(s.ZoneKey()).Seconds(int64(s.TTL/time.Second)).Build())
	return errors.Join(replies[0].Error(), replies[1].Error())
}

// FixedZone returns the zone that is always offset seconds east of UTC, with a
// name such as "+05:30".
func FixedZone(offset int) *time.Location {
	if offset == 0 {
		return time.UTC
	}
	return time.FixedZone(time.Time{}.In(time.FixedZone("", offset)).Format("-07:00"), offset)
}

func offsetAt(t time.Time, loc *time.Location) int {
	_, offset := t.In(loc).Zone()
	return offset
}
