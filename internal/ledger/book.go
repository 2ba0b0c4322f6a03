package ledger

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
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
	conn    *valkeyconn.Conn
	replica string
	keys    []string
}

// The places of two of a book's keys.
const (
	recordsKey = iota
	accountsKey
)

// NewBook returns the book under layout's prefix, for an operator.
func NewBook(conn *valkeyconn.Conn, layout store.Layout) *Book { return newBook(conn, layout, "") }

// newBook names the keys. They share a cluster slot, and do not match the pattern
// PREFIX:* that readers scan for.
func newBook(conn *valkeyconn.Conn, layout store.Layout, replica string) *Book {
	prefix := strings.TrimSuffix(layout.KeyPrefix(), ":")
	b := &Book{conn: conn, replica: replica}
	for _, name := range []string{"records", "accounts", "calls", "members", "replica:" + replica} {
		b.keys = append(b.keys, prefix+"_gate:{"+prefix+"}:"+name)
	}
	return b
}

// An operation is one run of the script.
type operation struct {
	name    string
	message *message
}

// A reply is the script's to a replica's operation.
type reply struct {
	answer
	err      error
	now      time.Time // by Valkey's clock
	took     time.Duration
	epoch    string
	replicas int64
}

// run performs a replica's operations in order, in one round trip.
func (b *Book) run(ctx context.Context, epoch string, ops ...operation) []reply {
	calls := make([]valkeyconn.Invocation, len(ops))
	for i, op := range ops {
		text, _ := json.Marshal(op.message) // which holds only numbers and strings
		calls[i] = valkeyconn.Invocation{Keys: b.keys, Args: []string{op.name, b.replica, epoch, string(text)}}
	}
	replies := make([]reply, len(ops))
	if _, err := b.conn.Client(ctx); err != nil { // connecting is no part of a round trip
		for i := range replies {
			replies[i].err = err
		}
		return replies
	}
	start := time.Now()
	for i, raw := range b.conn.Run(ctx, script, calls) {
		r := &replies[i]
		if r.took, r.err = time.Since(start), raw.Err; r.err == nil {
			r.err = r.parse(raw.Values)
		}
	}
	return replies
}

func (r *reply) parse(values []string) error {
	if len(values) != 4 {
		return fmt.Errorf("the script gave %d values, not 4", len(values))
	}
	clock, err := strconv.ParseInt(values[0], 10, 64)
	replicas, err2 := strconv.ParseInt(values[2], 10, 64)
	r.now, r.epoch, r.replicas = time.UnixMicro(clock), values[1], replicas
	return errors.Join(err, err2, json.Unmarshal([]byte(values[3]), &r.answer))
}

func firstError(replies []reply) error {
	for i := range replies {
		if err := replies[i].err; err != nil {
			return err
		}
	}
	return nil
}

// do performs an operator's operation, and reports whether it changed anything.
func (b *Book) do(ctx context.Context, args ...string) (bool, error) {
	raw := b.conn.Run(ctx, script, []valkeyconn.Invocation{{Keys: b.keys, Args: args}})[0]
	return len(raw.Values) > 0, raw.Err
}

// ClearWait ends the stored wait of the named account, or of the named engine's
// accounts, and reports whether there was one.
func (b *Book) ClearWait(ctx context.Context, name string) (bool, error) {
	return b.do(ctx, "resume", name)
}

// MaxUsed is the largest count that Valkey's scripts store exactly.
const MaxUsed = 99_999_999_999_999

// SetUsed sets the credits that an account has used in the current period.
func (b *Book) SetUsed(ctx context.Context, account string, period Period, used int64) error {
	found, err := b.do(ctx, "set", account, string(period), strconv.FormatInt(used, 10))
	if err == nil && !found {
		return fmt.Errorf("no replica has declared a quota for this %s", period)
	}
	return err
}
