// Package gatestore is the format of what the replicas of package gate share in
// Valkey, and the script that changes it. docs/gate.md describes it.
//
// It holds no policy: when to suspend, and what share to keep to, is for gate.
package gatestore

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

//go:embed gate.lua
var source string

var script = valkeyconn.NewScript(source)

// A Store is the gate's keys under one prefix.
type Store struct {
	conn *valkeyconn.Conn
	keys []string
}

// New returns the store under layout's prefix. Its keys share a cluster slot,
// and do not match the pattern PREFIX:* that readers scan for.
func New(conn *valkeyconn.Conn, layout store.Layout) *Store {
	prefix := strings.TrimSuffix(layout.KeyPrefix(), ":")
	s := &Store{conn: conn}
	for _, name := range []string{"records", "changes", "replicas", "calls"} {
		s.keys = append(s.keys, prefix+"_gate:{"+prefix+"}:"+name)
	}
	return s
}

// Run performs the operations in order, in one round trip. Each that succeeds
// calls its own function before Run returns; the error is that of the first
// that did not.
func (s *Store) Run(ctx context.Context, ops ...Op) (err error) {
	calls := make([]valkeyconn.Invocation, len(ops))
	for i, op := range ops {
		calls[i] = valkeyconn.Invocation{Keys: s.keys, Args: op.args}
	}
	for i, reply := range s.conn.Run(ctx, script, calls) {
		if reply.Err == nil {
			ops[i].then(reply.Values)
		} else if err == nil {
			err = reply.Err
		}
	}
	return err
}

// Read returns the records of the named engines, with HMGET, or those of all
// engines if it is given none, with HGETALL.
func (s *Store) Read(ctx context.Context, engines []string) ([]Record, error) {
	client, err := s.conn.Client(ctx)
	if err != nil {
		return nil, err
	}
	var records []Record
	if len(engines) == 0 {
		all, err := client.Do(ctx, client.B().Hgetall().Key(s.keys[0]).Build()).AsStrMap()
		for field, value := range all {
			records = append(records, parseRecord(field, value))
		}
		return records, err
	}

	const batch = 1000 // engines in one command, so that none holds up the server
	for names := range slices.Chunk(engines, batch) {
		fields := make([]string, 0, len(names)*len(shownKinds))
		for _, name := range names {
			for _, kind := range shownKinds {
				fields = append(fields, field(kind, name))
			}
		}
		values, err := client.Do(ctx, client.B().Hmget().Key(s.keys[0]).Field(fields...).Build()).AsStrSlice()
		if err != nil {
			return nil, err
		}
		for i, value := range values {
			if value != "" {
				records = append(records, parseRecord(fields[i], value))
			}
		}
	}
	return records, nil
}

// Unreadable reports whether err means that this user may not read the records,
// or that their key holds something else.
func Unreadable(err error) bool {
	refusal, ok := errors.AsType[*valkey.ValkeyError](err)
	return ok && (strings.HasPrefix(refusal.Error(), "NOPERM") || strings.HasPrefix(refusal.Error(), "WRONGTYPE"))
}

// ErrNotSuspended is the error of [Store.Resume] for an engine that is not resting.
var ErrNotSuspended = errors.New("the engine is not suspended")

// Resume ends an engine's suspension on every replica, and returns it.
func (s *Store) Resume(ctx context.Context, name string) (Suspension, error) {
	records, err := s.Read(ctx, []string{name})
	if err != nil {
		return Suspension{}, err
	}
	i := slices.IndexFunc(records, func(r Record) bool { return r.Kind == Suspended })
	if i < 0 {
		return Suspension{}, ErrNotSuspended
	}
	stored, ended := records[i], (&Suspension{Decided: time.Now()}).Encode()
	for { // until no replica's decision comes in between
		was := stored.Suspension()
		if !was.InForce(time.Now()) {
			return Suspension{}, ErrNotSuspended
		}
		err := s.Run(ctx, Swap(stored, ended, func(now Record) { stored = now }))
		if err != nil || stored.Value == ended {
			return was, err
		}
	}
}
