package watch

import (
	"context"
	"encoding/json"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
)

// A record is what the Watchers of one webhook share: what has been told, and who
// is posting. Each Watcher also keeps a copy, and merges the two part by part, the
// last writer winning. So a Watcher carries on alone while it cannot write, and
// restores a record that Valkey has lost.
type record struct {
	Alarms alarms `json:"alarms,omitempty"`
	Lease  lease  `json:"lease,omitzero"`
}

// A lease lets one Watcher post at a time, which keeps the posts in order.
type lease struct {
	Holder  string    `json:"holder,omitzero"` // empty between posts
	Posted  time.Time `json:"posted,omitzero"` // when a post last arrived, which sets the pace
	Revised time.Time `json:"revised"`         // when an attempt last began or ended
}

// revision returns a time that wins against previous, even if a peer's clock is ahead.
func revision(previous time.Time) time.Time {
	if now := time.Now().UTC(); now.After(previous) {
		return now
	}
	return previous.Add(1)
}

// merged returns a new record with the later of each part.
func (r record) merged(other record) record {
	m := record{alarms{}, r.Lease}
	maps.Copy(m.Alarms, r.Alarms)
	for subject, a := range other.Alarms {
		if a.Revised.After(m.Alarms[subject].Revised) {
			m.Alarms[subject] = a
		}
	}
	if other.Lease.Revised.After(m.Lease.Revised) {
		m.Lease = other.Lease
	}
	return m
}

// A cell holds a record in Valkey, as JSON, with compare-and-swap. It is
// the field of a hash, since the documented ACLs allow only hashes.
type cell struct {
	reader reader
	key    string
}

const (
	recordField = "v1"
	swapScript  = `
if (redis.call('HMGET', KEYS[1], ARGV[1])[1] or '') ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
redis.call('EXPIRE', KEYS[1], ARGV[4])
return 1`
)

// update replaces the record with what change makes of it, and starts again if a
// peer got in first. It calls change even if it fails. A record that is missing,
// damaged or unreadable counts as empty.
func (c cell) update(ctx context.Context, change func(record) record) error {
	ctx, cancel := context.WithTimeout(ctx, shareTimeout)
	defer cancel()
	client, err := c.reader.Client(ctx)
	for swapped := false; !swapped; {
		var values []string
		if err == nil {
			values, err = client.Do(ctx, client.B().Hmget().Key(c.key).Field(recordField).Build()).AsStrSlice()
		}
		var stored record
		text := strings.Join(values, "")
		if json.Unmarshal([]byte(text), &stored) != nil {
			stored = record{}
		}
		before, after := valkey.JSON(stored), valkey.JSON(change(stored))
		if err != nil || after == before {
			return err
		}
		ttl := strconv.Itoa(int(alarmLife / time.Second))
		if swapped, err = client.Do(ctx, client.B().Eval().Script(swapScript).Numkeys(1).Key(c.key).Arg(recordField, text, after, ttl).Build()).AsBool(); err != nil {
			return err
		}
	}
	return nil
}
