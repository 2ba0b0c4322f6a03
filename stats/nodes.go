package stats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/valkey-io/valkey-go"
)

// primaries returns a client for each server that owns keys. It lists a cluster's
// afresh, since a client learns of a new node only when it is redirected, and a
// SCAN never is.
func (s *source) primaries(ctx context.Context) ([]valkey.Client, error) {
	if s.client.Mode() != valkey.ClientModeCluster {
		return []valkey.Client{s.client}, nil
	}
	ranges, err := s.client.Do(ctx, s.client.B().ClusterSlots().Build()).ToArray()
	if err != nil {
		return nil, fmt.Errorf("listing the cluster's nodes: %w", err)
	}
	known, nodes := s.client.Nodes(), map[string]valkey.Client{}
	add := func(addr string) (found bool) {
		for at, node := range known {
			if at == addr || strings.HasPrefix(addr, ":") && strings.HasSuffix(at, addr) {
				nodes[at], found = node, true
			}
		}
		return found
	}
	for _, entry := range ranges {
		if slot, addr := parseSlotRange(entry); !add(addr) {
			err := s.touch(ctx, slot)
			if known = s.client.Nodes(); !add(addr) {
				return nil, fmt.Errorf("reaching the cluster's node %s: %w", addr, cmp.Or(err, errors.New("the client does not know it yet")))
			}
		}
	}
	return slices.Collect(maps.Values(nodes)), nil
}

// touch reads some key in a slot, so that the client is redirected to the slot's
// node. The key has the stats' prefix, which an ACL may require.
func (s *source) touch(ctx context.Context, slot int64) error {
	for n := range 1 << 20 { // enough to hit each of the 16,384 slots
		if command := s.client.B().Hmget().Key(s.layout.KeyPrefix() + strconv.Itoa(n)).Field("").Build(); int64(command.Slot()) == slot {
			return s.client.Do(ctx, command).Error()
		}
	}
	return nil
}

// parseSlotRange returns the first slot and the primary's address from an entry of
// CLUSTER SLOTS. The host is empty where a node does not know its own.
func parseSlotRange(entry valkey.ValkeyMessage) (first int64, addr string) {
	fields, _ := entry.ToArray()
	if len(fields) < 3 {
		return 0, ""
	}
	node, _ := fields[2].ToArray()
	if len(node) < 2 {
		return 0, ""
	}
	first, _ = fields[0].AsInt64()
	host, _ := node[0].ToString()
	port, _ := node[1].AsInt64()
	return first, net.JoinHostPort(host, strconv.FormatInt(port, 10))
}
