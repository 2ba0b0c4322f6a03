package ledger

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

//go:embed ledger.lua
var source string

var script = valkeyconn.NewScript(source)

// A Book is the accounts of one fleet, as Valkey keeps them.
type Book struct {
	conn   *valkeyconn.Conn
	prefix string
}

// NewBook returns the book under layout's prefix.
func NewBook(conn *valkeyconn.Conn, layout store.Layout) *Book {
	return &Book{conn, layout.GatePrefix()}
}

// do runs one of the script's operations, for a replica or, with no id, for an operator.
func (b *Book) do(ctx context.Context, id, operation string, args ...string) (*reply, error) {
	r := new(reply)
	if _, err := b.conn.Client(ctx); err != nil { // connecting is no part of a round trip
		return r, err
	}
	p, start := b.prefix, time.Now()
	raw := b.conn.Run(ctx, script, []valkeyconn.Invocation{{
		Keys: []string{p + "records", p + "accounts", p + "calls", p + "members", p + "replica:" + id},
		Args: append([]string{id, operation}, args...),
	}})[0]
	r.arrived, r.took = time.Now(), time.Since(start)
	return r, cmp.Or(raw.Err, json.Unmarshal([]byte(strings.Join(raw.Values, "")), r))
}

// ClearWait ends the stored wait of the named account, or of the named engine's
// accounts, and reports whether there was one.
func (b *Book) ClearWait(ctx context.Context, name string) (bool, error) {
	r, err := b.do(ctx, "", "resume", name)
	return r.Outcome == changed, err
}

// MaxUsed is the largest count that Valkey's scripts store exactly.
const MaxUsed = 99_999_999_999_999

// SetUsed sets the credits that an account has used in the current period.
func (b *Book) SetUsed(ctx context.Context, account string, period Period, used int64) error {
	r, err := b.do(ctx, "", "set", account, string(period), strconv.FormatInt(used, 10))
	if err == nil && r.Outcome != changed {
		return fmt.Errorf("no replica has declared a quota for this %s", period)
	}
	return err
}

// Usages returns the current quotas of each of the named engines, by HMGET: those
// of the account with the engine's name, and of the accounts that its calls have
// used. With no names it returns all, by HGETALL, and an account that no engine
// has used is under its own name.
func (b *Book) Usages(ctx context.Context, engines []string, now time.Time) (map[string][]Usage, error) {
	stored, err := b.read(ctx, "accounts", engines, "engine")
	if err != nil {
		return nil, err
	}
	users := enginesByAccount(stored, now)
	var accounts []string
	if len(engines) > 0 {
		for _, name := range engines {
			if !slices.Contains(users[name], name) {
				users[name] = append(users[name], name)
			}
		}
		accounts = slices.Collect(maps.Keys(users))
		if stored, err = b.read(ctx, "accounts", accounts, "account"); err != nil {
			return nil, err
		}
	}
	records, err := b.read(ctx, "records", accounts, string(Day), string(Month))
	for _, hash := range []map[string]string{stored, records} { // either may have been evicted
		for field := range hash {
			if kind, account, ok := strings.Cut(field, ":"); ok && kind != "engine" {
				accounts = append(accounts, account)
			}
		}
	}
	slices.Sort(accounts)

	usages := map[string][]Usage{}
	for _, account := range slices.Compact(accounts) {
		if users[account] == nil {
			users[account] = []string{account}
		}
		for _, period := range periods {
			u := parseUsage(period, records[string(period)+":"+account], stored["account:"+account])
			for _, engine := range users[account] {
				if u.Account = account; now.Before(u.Resets) {
					usages[engine] = append(usages[engine], u)
				}
			}
		}
	}
	return usages, err
}

// enginesByAccount inverts the fields engine:ENGINE, which say until when an engine
// is listed with each account that it has used.
func enginesByAccount(stored map[string]string, now time.Time) map[string][]string {
	users := map[string][]string{}
	for field, value := range stored {
		var uses map[string]int64
		if engine, ok := strings.CutPrefix(field, "engine:"); ok && json.Unmarshal([]byte(value), &uses) == nil {
			for account, until := range uses {
				if until > now.UnixMilli() {
					users[account] = append(users[account], engine)
				}
			}
		}
	}
	return users
}

// read returns a hash's fields KIND:NAME, or all of its fields if there are no names.
func (b *Book) read(ctx context.Context, key string, names []string, kinds ...string) (map[string]string, error) {
	var fields []string
	for _, name := range names {
		for _, kind := range kinds {
			fields = append(fields, kind+":"+name)
		}
	}
	return b.conn.ReadHash(ctx, b.prefix+key, fields)
}
