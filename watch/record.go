package watch

import (
	"context"
	"encoding/json"
	"maps"
	"strconv"
	"time"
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
	Refill  time.Time `json:"refill,omitzero"` // when the token bucket of posts is full again
	Revised time.Time `json:"revised"`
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

func (r record) encode() string {
	text, _ := json.Marshal(r) // nothing in a record can fail to encode
	return string(text)
}

// decodeRecord takes a missing or damaged record for an empty one.
func decodeRecord(text string) (r record) {
	if json.Unmarshal([]byte(text), &r) != nil {
		return record{}
	}
	return r
}

// A cell is a string in Valkey with compare-and-swap. It is empty at first. It is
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

func (c cell) load(ctx context.Context) (string, error) {
	client, err := c.reader.Client(ctx)
	if err != nil {
		return "", err
	}
	values, err := client.Do(ctx, client.B().Hmget().Key(c.key).Field(recordField).Build()).AsStrSlice()
	if len(values) == 0 {
		return "", err
	}
	return values[0], err
}

func (c cell) swap(ctx context.Context, old, next string) (bool, error) {
	client, err := c.reader.Client(ctx)
	if err != nil {
		return false, err
	}
	ttl := strconv.Itoa(int(alarmLife / time.Second))
	return client.Do(ctx, client.B().Eval().Script(swapScript).Numkeys(1).Key(c.key).Arg(recordField, old, next, ttl).Build()).AsBool()
}
