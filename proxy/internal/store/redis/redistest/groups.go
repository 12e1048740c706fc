package redistest

import (
	"fmt"
	"net"
	"strings"
	"testing"
)

// Master is the name under which Sentinels know their primary.
const Master = "countersign"

// Cluster starts three primaries that share the slots.
func Cluster(t testing.TB) []*Server {
	t.Helper()
	const size, slots = 3, 16384
	var nodes []*Server
	for i := range size {
		node := Start(t, "cluster-enabled yes")
		add := []any{"CLUSTER", "ADDSLOTS"}
		for slot := i * slots / size; slot < (i+1)*slots/size; slot++ {
			add = append(add, slot)
		}
		node.Do(add...)
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		for _, other := range nodes {
			host, port, _ := net.SplitHostPort(other.Addr)
			node.Do("CLUSTER", "MEET", host, port)
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		node.Await("cluster_state:ok", "CLUSTER", "INFO")
	}
	return nodes
}

// Replica starts a server that follows s, and waits until it has caught up.
func (s *Server) Replica() *Server {
	s.t.Helper()
	replica := Start(s.t, "replicaof "+strings.Replace(s.Addr, ":", " ", 1))
	replica.Await("master_link_status:up", "INFO", "replication")
	return replica
}

// Group is a primary with two replicas, watched by three Sentinels.
type Group struct {
	Primary   *Server // at the start
	Replicas  []*Server
	Sentinels []*Server
}

// Sentinel starts a Group, and waits until it can fail over.
func Sentinel(t testing.TB) *Group {
	t.Helper()
	g := &Group{Primary: Start(t)}
	g.Replicas = []*Server{g.Primary.Replica(), g.Primary.Replica()}
	for range 3 {
		g.Sentinels = append(g.Sentinels, launch(t, []string{
			fmt.Sprintf("sentinel monitor %s %s 2", Master, strings.Replace(g.Primary.Addr, ":", " ", 1)),
			"sentinel down-after-milliseconds " + Master + " 4000",
			"sentinel failover-timeout " + Master + " 6000",
		}, "--sentinel"))
	}
	for _, sentinel := range g.Sentinels {
		sentinel.Await("num-slaves 2 num-other-sentinels 2", "SENTINEL", "MASTER", Master)
	}
	return g
}

// URL returns the value of `state` in a config file that points at the Sentinels.
func (g *Group) URL() string {
	return "redis://" + strings.Join(Options(g.Sentinels...).Addresses, ",")
}

// MoveSlot moves the slot of a key between two nodes of a Cluster, as resharding does.
func MoveSlot(key string, from, to *Server) {
	from.t.Helper()
	slot, target := from.Do("CLUSTER", "KEYSLOT", key), to.Do("CLUSTER", "MYID")
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.Do("CLUSTER", "MYID"))
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", target)
	host, port, _ := net.SplitHostPort(to.Addr)
	keys := from.Do("CLUSTER", "GETKEYSINSLOT", slot, 1_000_000).([]any)
	from.Do(append([]any{"MIGRATE", host, port, "", 0, 60_000, "KEYS"}, keys...)...)
	to.Do("CLUSTER", "SETSLOT", slot, "NODE", target)
	from.Do("CLUSTER", "SETSLOT", slot, "NODE", target)
}
