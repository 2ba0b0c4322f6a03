package stats

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/errgroup"
)

// scanCount keeps each SCAN to a few milliseconds of the server's time, and a
// million keys to a hundred round trips.
const scanCount = 10_000

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// scan calls found once for each daily hash's key, one call at a time, and
// returns the other keys that have the prefix.
func (r *Reader) scan(ctx context.Context, client valkey.Client, found func(address)) (foreign []Problem, err error) {
	nodes, err := r.primaries(ctx, client)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	seen := map[string]bool{} // SCAN may repeat a key
	visit := func(keys []string) {
		mu.Lock()
		defer mu.Unlock()
		for _, key := range keys {
			if seen[key] {
				continue
			}
			seen[key] = true
			if engine, start, err := r.layout.ParseKey(key); err != nil {
				foreign = append(foreign, Problem{key, err.Error()})
			} else {
				found(address{engine: engine, start: start, exists: true})
			}
		}
	}

	pattern := globEscaper.Replace(r.layout.KeyPrefix()) + "*"
	g, ctx := errgroup.WithContext(ctx)
	for _, node := range nodes {
		g.Go(func() error {
			for cursor := uint64(0); ; {
				page, err := node.Do(ctx, node.B().Scan().Cursor(cursor).Match(pattern).Count(scanCount).Build()).AsScanEntry()
				visit(page.Elements)
				if cursor = page.Cursor; err != nil || cursor == 0 {
					return err
				}
			}
		})
	}
	err = g.Wait()
	return foreign, err
}

// primaries returns a client for each server that owns keys. The cluster is
// asked afresh, since a client learns of a new node only when it is redirected,
// and a SCAN never is.
func (r *Reader) primaries(ctx context.Context, client valkey.Client) (map[string]valkey.Client, error) {
	if client.Mode() != valkey.ClientModeCluster {
		return map[string]valkey.Client{"": client}, nil
	}
	ranges, err := client.Do(ctx, client.B().ClusterSlots().Build()).ToArray()
	if err != nil {
		return nil, err
	}
	known, nodes := client.Nodes(), map[string]valkey.Client{}
	for _, slots := range ranges {
		addr := owner(slots)
		for at, node := range known {
			if at == addr || strings.HasPrefix(addr, ":") && strings.HasSuffix(at, addr) {
				nodes[addr] = node
			}
		}
		if nodes[addr] == nil {
			r.conn.Close() // so that the next read learns of it
			return nil, fmt.Errorf("the cluster has a new node, %s", addr)
		}
	}
	return nodes, nil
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
