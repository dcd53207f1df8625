package feedquota

import (
	"cmp"
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

const retryTime = 250 * time.Millisecond

func (r *router) noteFailure(one *call, cause error, askedAt time.Time) {
	r.refreshRoutes()
	if one.breaker.noteFailure(askedAt) {
		r.log.warn("Redis is not answering", "server", cmp.Or(one.server, "primary"), "error", cause)
		go r.probe(one)
	}
}

// probe repeats a request that failed. It closes the breaker once that is answered in time, or goes to another server.
func (r *router) probe(failed *call) {
	defer failed.breaker.close()
	asked := failed.requests[:1]
	for round := 0; r.running.Err() == nil && r.serverOf(asked[0].key) == failed.server; round++ {
		got, err := await(r.running, r.start(r.running, asked), time.Now().Add(r.patience))
		if err == nil && got[0].isFromRedis() {
			return
		}
		if primary := r.primaryOf(asked[0].key); primary != nil && round == 0 {
			r.testIdleConnections(primary)
		}
		r.refreshRoutes()
		select {
		case <-r.running.Done():
		case <-time.After(retryTime):
		}
	}
}

// testIdleConnections has go-redis discard all that have gone silent. Probes would find them only one at a time.
func (r *router) testIdleConnections(primary *redis.Client) {
	for range primary.PoolStats().IdleConns {
		go func() {
			ctx, cancel := context.WithTimeout(r.running, connectTime)
			defer cancel()
			primary.Ping(ctx)
		}()
	}
}

// refreshRoutes returns at once. Unasked, go-redis can take a minute to see that a Cluster has failed over.
func (r *router) refreshRoutes() {
	if cluster, ok := r.client.(*redis.ClusterClient); ok {
		cluster.ReloadState(r.running)
	}
}
