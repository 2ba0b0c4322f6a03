// Package gatestore is what the replicas of package gate and their operators tell
// each other about engines' health, through Valkey.
//
// Each engine has a set of [Notes] in which the last writer on a topic wins, so
// notes can be sent again, late or out of order, and no two replicas have to agree.
// They are in the hash PREFIX_gate:{PREFIX}:health, with a field for each engine.
// The sorted set PREFIX_gate:{PREFIX}:news has the time of each field's last change.
package gatestore

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

//go:embed gate.lua
var source string

var script = valkeyconn.NewScript(source)

// A Store is the notes under one prefix.
type Store struct {
	conn         *valkeyconn.Conn
	health, news string
}

// New returns the store under layout's prefix.
func New(conn *valkeyconn.Conn, layout store.Layout) *Store {
	prefix := layout.GatePrefix()
	return &Store{conn, prefix + "health", prefix + "news"}
}

// Exchange adds notes to those of each engine. It returns the time by Valkey's
// clock, and all the notes of each engine that has had one since a time by that
// clock. The zero time asks for every engine, and also removes what has expired.
func (s *Store) Exchange(ctx context.Context, since time.Time, notes map[string]Notes) (time.Time, map[string]Notes, error) {
	args := []string{strconv.FormatInt(millis(since), 10)}
	for name, n := range notes {
		args = append(args, name, n.encode())
	}
	reply := s.conn.Run(ctx, script, []valkeyconn.Invocation{{Keys: []string{s.health, s.news}, Args: args}})[0]
	if reply.Err != nil {
		return time.Time{}, nil, reply.Err
	}
	if len(reply.Values)%2 == 0 {
		return time.Time{}, nil, errors.New("the reply is not that of the gate's script")
	}
	changed := map[string]Notes{}
	for pair := range slices.Chunk(reply.Values[1:], 2) {
		changed[pair[0]] = decode(pair[1])
	}
	now, err := strconv.ParseInt(reply.Values[0], 10, 64)
	return time.UnixMilli(now), changed, err
}

// Suspend stops all calls to an engine for d or, if d is 0, until Resume. It
// returns the end, if there is one.
func (s *Store) Suspend(ctx context.Context, name string, d time.Duration) (time.Time, error) {
	_, order, err := s.give(ctx, name, func(now time.Time) time.Time {
		if d > 0 {
			return now.Add(d)
		}
		return forever
	})
	return order.End(), err
}

// Resume ends all that the replicas do to an engine. It returns the notes as they
// were, and the order that it gave.
func (s *Store) Resume(ctx context.Context, name string) (Notes, Order, error) {
	return s.give(ctx, name, func(time.Time) time.Time { return time.Time{} })
}

// give stores an order. Its stamp is later than the last order's, which a replica may repeat.
func (s *Store) give(ctx context.Context, name string, until func(now time.Time) time.Time) (was Notes, order Order, err error) {
	now, all, err := s.Exchange(ctx, time.Time{}, nil)
	if was = all[name]; err == nil {
		order = Order{At: time.UnixMilli(max(millis(now), millis(was.Order.At)+1)), Until: until(now)}
		_, _, err = s.Exchange(ctx, forever, map[string]Notes{name: {Order: order}})
	}
	return was, order, err
}

// Read returns the notes of the named engines, with HMGET, or those of all
// engines if it is given none, with HGETALL.
func (s *Store) Read(ctx context.Context, engines []string) (map[string]Notes, error) {
	texts, err := s.conn.ReadHash(ctx, s.health, engines)
	notes := map[string]Notes{}
	for name, text := range texts {
		notes[name] = decode(text)
	}
	return notes, err
}

// Unreadable reports whether err means that this user may not read a key, or that
// the key holds something else.
func Unreadable(err error) bool {
	refusal, ok := errors.AsType[*valkey.ValkeyError](err)
	return ok && (strings.HasPrefix(refusal.Error(), "NOPERM") || strings.HasPrefix(refusal.Error(), "WRONGTYPE"))
}
