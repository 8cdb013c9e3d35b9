package testkit

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A Redis is a real redis-server process, which runs until the test ends.
type Redis struct {
	Address, Port string

	t       testing.TB
	args    []string
	process *exec.Cmd
}

// Durable are the settings under which Redis loses nothing.
const Durable = "appendonly yes\nappendfsync always"

// GatewayUser is "gateway", with the password "the-password" and the rights that docs/operators/ledger.md lists.
const GatewayUser = "user gateway on >the-password ~qifeng:* &qifeng:* +eval +evalsha +zadd +zscore +zrem +zrangebyscore +zremrangebyscore " +
	"+get +set +del +unlink +hget +hmget +hset +pexpireat +pexpiretime +scan +publish +subscribe +time +wait +info +config|get +role +ping +cluster|slots +cluster|shards +asking"

// StartRedis runs a server with these lines of config.
func StartRedis(t testing.TB, config ...string) *Redis {
	t.Helper()
	_, err := exec.LookPath("redis-server")
	Need(t, "Redis", err)
	dir := t.TempDir()
	r := &Redis{Port: FreePort(), t: t, args: []string{filepath.Join(dir, "redis.conf")}}
	r.Address = "127.0.0.1:" + r.Port
	text := fmt.Sprintf("bind 127.0.0.1\nport %s\ndir %q\nsave \"\"\nrepl-diskless-sync-delay 0\n%s\n", r.Port, dir, strings.Join(config, "\n"))
	if err := os.WriteFile(r.args[0], []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(text, "\nsentinel ") {
		r.args = append(r.args, "--sentinel")
	}
	t.Cleanup(r.Kill)
	r.Start()
	return r
}

// Start starts it again after Kill, with the data that it left.
func (r *Redis) Start() {
	r.t.Helper()
	r.process = exec.Command("redis-server", r.args...)
	if err := r.process.Start(); err != nil {
		r.t.Fatal(err)
	}
	r.Await("PONG", "ping")
}

// Kill is kill -9.
func (r *Redis) Kill() {
	_ = r.process.Process.Kill()
	_ = r.process.Wait()
}

// CLI returns what redis-cli prints.
func (r *Redis) CLI(args ...string) string {
	output, _ := exec.Command("redis-cli", append([]string{"-h", "127.0.0.1", "-p", r.Port}, args...)...).CombinedOutput()
	return string(output)
}

// Await repeats a command until its output has the text.
func (r *Redis) Await(text string, command ...string) {
	r.t.Helper()
	Eventually(r.t, fmt.Sprint(command, " says ", text), func() bool { return strings.Contains(r.CLI(command...), text) })
}

// Backup returns the snapshot that "redis-cli --rdb" fetches.
func (r *Redis) Backup() []byte {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "backup.rdb")
	if output := r.CLI("--rdb", path); !strings.Contains(output, "Transfer finished with success") {
		r.t.Fatal(output)
	}
	return Must(os.ReadFile(path))
}

// Restore restarts the server with a backup in place of its data.
func (r *Redis) Restore(backup []byte) {
	r.t.Helper()
	r.Kill()
	dir := filepath.Dir(r.args[0])
	// A server with appendonly reads a snapshot only under the second name.
	if err := errors.Join(os.RemoveAll(filepath.Join(dir, "appendonlydir")),
		os.WriteFile(filepath.Join(dir, "dump.rdb"), backup, 0o600), os.WriteFile(filepath.Join(dir, "appendonly.aof"), backup, 0o600)); err != nil {
		r.t.Fatal(err)
	}
	r.Start()
}

// FreeBacklog makes the replication backlog expire, as it does an hour after the last replica has left.
func (r *Redis) FreeBacklog() {
	r.t.Helper()
	r.CLI("config", "set", "repl-backlog-ttl", "1")
	r.Await("repl_backlog_active:0", "info")
}

// StartReplica runs a server that follows r, and waits until it has caught up.
func (r *Redis) StartReplica(config ...string) *Redis {
	r.t.Helper()
	replica := StartRedis(r.t, append(config, "replicaof 127.0.0.1 "+r.Port)...)
	replica.Await("master_link_status:up", "info")
	r.awaitReplicas("publish ready now")
	return replica
}

// awaitReplicas repeats a write until every replica confirms it. A replica shows
// as online up to a second before it is sent any.
func (r *Redis) awaitReplicas(write string) {
	r.t.Helper()
	Eventually(r.t, "the replicas confirm a write", func() bool {
		replicas := strings.Count(r.CLI("info"), "state=")
		command := exec.Command("redis-cli", "-h", "127.0.0.1", "-p", r.Port)
		command.Stdin = strings.NewReader(fmt.Sprintf("%s\nwait %d 200\n", write, replicas))
		output, _ := command.Output()
		return replicas > 0 && strings.HasSuffix(string(output), fmt.Sprintf("\n%d\n", replicas))
	})
}

func startNode(t testing.TB) *Redis {
	t.Helper()
	return StartRedis(t, Durable, GatewayUser, "cluster-enabled yes", "cluster-node-timeout 2000", "cluster-port "+FreePort())
}

// ID is a node's name in its cluster.
func (r *Redis) ID() string { return strings.TrimSpace(r.CLI("cluster", "myid")) }

// Grow adds a primary without slots to a cluster, and a replica for it.
func Grow(nodes []*Redis) (primary, replica *Redis) {
	t := nodes[0].t
	t.Helper()
	primary, replica = startNode(t), startNode(t)
	for _, newcomer := range []*Redis{primary, replica} {
		bus := strings.Fields(newcomer.CLI("config", "get", "cluster-port"))[1]
		for _, node := range nodes {
			node.CLI("cluster", "meet", "127.0.0.1", newcomer.Port, bus)
		}
		nodes = append(slices.Clone(nodes), newcomer)
	}
	replica.Await("OK", "cluster", "replicate", primary.ID())
	primary.Await("cluster_state:ok", "cluster", "info")
	primary.awaitReplicas("flushall")
	for _, node := range nodes {
		node.Await("slave "+primary.ID(), "cluster", "nodes")
	}
	return primary, replica
}

// StartCluster runs three primaries, which come first, and a replica for each.
func StartCluster(t testing.TB) (nodes []*Redis) {
	t.Helper()
	create := []string{"--cluster", "create"}
	for range 6 {
		nodes = append(nodes, startNode(t))
		create = append(create, nodes[len(nodes)-1].Address)
	}
	if output := nodes[0].CLI(append(create, "--cluster-replicas", "1", "--cluster-yes")...); !strings.Contains(output, "All 16384 slots covered") {
		t.Fatal(output)
	}
	for i, node := range nodes {
		if node.Await("cluster_state:ok", "cluster", "info"); i < 3 {
			node.awaitReplicas("flushall")
		}
	}
	return nodes
}
