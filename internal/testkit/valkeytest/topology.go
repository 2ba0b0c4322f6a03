package valkeytest

import (
	"strconv"
	"testing"
)

// StartCluster returns three primaries that share the slots evenly, and go on
// serving their own when another is down.
func StartCluster(t testing.TB) []*Server {
	t.Helper()
	const slots = 16384
	nodes := make([]*Server, 3)
	for i := range nodes {
		bus := Port(FreeAddr(t))
		nodes[i] = Start(t, "cluster-enabled yes", "cluster-port "+bus, "cluster-node-timeout 2000", "cluster-require-full-coverage no")
		nodes[i].Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		nodes[i].Do("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(i*slots/len(nodes)), strconv.Itoa((i+1)*slots/len(nodes)-1))
		for _, earlier := range nodes[:i] {
			earlier.Do("CLUSTER", "MEET", "127.0.0.1", Port(nodes[i].Addr), bus)
		}
	}
	for _, node := range nodes {
		Eventually(t, "the cluster has formed", func() bool {
			return node.Says("cluster_state:ok\r\ncluster_slots_assigned:16384\r\ncluster_slots_ok:16384", "CLUSTER", "INFO")
		})
	}
	return nodes
}

// A Sentinel is a primary and a replica under one sentinel.
type Sentinel struct {
	URL                        string
	Primary, Replica, Sentinel *Server
}

// StartSentinel returns a master set named "stats" that is ready to fail over.
func StartSentinel(t testing.TB) Sentinel {
	t.Helper()
	primary := Start(t, "repl-diskless-sync-delay 0")
	replica := Start(t, "replicaof 127.0.0.1 "+Port(primary.Addr))
	Eventually(t, "the replica is in step", func() bool { return replica.Says("master_link_status:up", "INFO", "replication") })

	sentinel := New(t, "sentinel monitor stats 127.0.0.1 "+Port(primary.Addr)+" 1",
		"sentinel down-after-milliseconds stats 2000", "sentinel failover-timeout stats 5000")
	sentinel.Start("--sentinel")
	Eventually(t, "the sentinel knows the replica", func() bool {
		replicas, _ := sentinel.Do("SENTINEL", "REPLICAS", "stats").ToArray()
		if len(replicas) == 0 {
			return false
		}
		info, _ := replicas[0].AsStrMap()
		return info["master-link-status"] == "ok"
	})
	return Sentinel{"valkey://" + sentinel.Addr + "?master_set=stats", primary, replica, sentinel}
}
