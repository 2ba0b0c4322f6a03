package stats

import (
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

var errNewNode = errors.New("the client does not yet know the cluster's node")

// primaries lists a cluster's primaries afresh, since a client learns of a new node only
// when it is redirected, and a SCAN never is.
func primaries(ctx context.Context, client valkey.Client) ([]valkey.Client, error) {
	if client.Mode() != valkey.ClientModeCluster {
		return []valkey.Client{client}, nil
	}
	ranges, err := client.Do(ctx, client.B().ClusterSlots().Build()).ToArray()
	if err != nil {
		return nil, fmt.Errorf("listing the cluster's nodes: %w", err)
	}
	known, nodes := client.Nodes(), map[string]valkey.Client{}
	for _, slots := range ranges {
		addr, found := owner(slots), false
		for at, node := range known {
			if at == addr || strings.HasPrefix(addr, ":") && strings.HasSuffix(at, addr) {
				nodes[at], found = node, true
			}
		}
		if !found {
			return nil, fmt.Errorf("%w %s", errNewNode, addr)
		}
	}
	return slices.Collect(maps.Values(nodes)), nil
}

// owner returns the primary's address from an entry of CLUSTER SLOTS. The host
// is empty where a node does not know its own.
func owner(slots valkey.ValkeyMessage) string {
	entry, _ := slots.ToArray()
	if len(entry) < 3 {
		return ""
	}
	node, _ := entry[2].ToArray()
	if len(node) < 2 {
		return ""
	}
	host, _ := node[0].ToString()
	port, _ := node[1].AsInt64()
	return net.JoinHostPort(host, strconv.FormatInt(port, 10))
}
