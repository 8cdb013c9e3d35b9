package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/redis/rueidis"
)

// INFO lists a backup among the replicas, but it announces no port and confirms no offset.
var replicaLine = regexp.MustCompile(`(?m)^slave\d+:.*,(port|offset)=[1-9]`)

// recountInterval is how long a write goes on waiting for a surplus replica that has left.
const recountInterval = 50 * time.Millisecond

// noteReplicas takes the most replicas that any server has.
func (s *store) noteReplicas(replicas int) {
	surplus := replicas > s.options.WaitForReplicas
	if before := s.surplus.Swap(surplus); surplus && !before {
		s.options.Logger.Warn("Redis has more replicas than wait_for_replicas: writes wait for them too, but a restart, a failover or a slot's moving will count as a loss",
			"replicas", replicas, "wait_for_replicas", s.options.WaitForReplicas)
	}
}

// replicated sends the commands, and gives the last one's answer once the replicas
// have its outcome. WAIT covers only the writes of its own connection.
func (s *store) replicated(ctx context.Context, conn rueidis.DedicatedClient, commands ...rueidis.Completed) ([]rueidis.RedisMessage, error) {
	patience := s.options.Timeout * 3 / 4
	deadline, wanted := time.Now().Add(patience), int64(s.options.WaitForReplicas)
	results := conn.DoMulti(ctx, append(commands, wait(conn, wanted, patience))...)
	answer, scriptErr := results[len(commands)-1].ToArray()
	confirmed, waitErr := results[len(commands)].AsInt64()
	err := cmp.Or(scriptErr, waitErr)
	if err == nil && confirmed >= wanted && s.surplus.Load() {
		confirmed, wanted, err = s.awaitSurplus(ctx, conn, deadline)
	}
	if err != nil {
		return nil, err
	}
	if confirmed < wanted {
		return nil, fmt.Errorf("%d of %d replicas confirmed the write", confirmed, wanted)
	}
	return answer, nil
}

// awaitSurplus waits for every replica that is in step, as any of them may be promoted.
func (s *store) awaitSurplus(ctx context.Context, conn rueidis.DedicatedClient, deadline time.Time) (confirmed, wanted int64, err error) {
	for {
		if wanted, err = replicasInStep(ctx, conn); err != nil {
			return 0, 0, err
		}
		confirmed, err = conn.Do(ctx, wait(conn, wanted, recountInterval)).AsInt64()
		if err != nil || confirmed >= wanted || time.Now().After(deadline) {
			return confirmed, wanted, err
		}
	}
}

// replicasInStep leaves out those that are still loading their first copy, and so have confirmed no offset.
func replicasInStep(ctx context.Context, conn rueidis.DedicatedClient) (count int64, err error) {
	role, err := conn.Do(ctx, conn.B().Role().Build()).ToArray()
	if err != nil {
		return 0, err
	}
	replicas, err := role[2].ToArray()
	for _, replica := range replicas {
		if fields, _ := replica.ToArray(); integer(fields[2]) > 0 { // after the host and the port
			count++
		}
	}
	return count, err
}

func wait(conn rueidis.DedicatedClient, replicas int64, timeout time.Duration) rueidis.Completed {
	return conn.B().Wait().Numreplicas(replicas).Timeout(max(1, timeout.Milliseconds())).Build()
}
