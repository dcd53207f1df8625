package feedquota

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	connectTime = time.Second
	lingerTime  = 3 * time.Second // that a command runs on after its lookup, so that a slow connection still gets made
)

var (
	errLate        = errors.New("no answer within the deadline")
	errBreakerOpen = errors.New("the server's breaker is open")
)

// router ends each wait by a deadline, whatever the client's own timeouts and retries are, and keeps one server's
// failure from costing the commands of another.
type router struct {
	client    redis.UniversalClient
	patience  time.Duration
	log       *quietLog
	running   context.Context // ends when the reader is closed
	workers   workers
	deadlines deadlines

	hasAnswered atomic.Bool
	breakers    sync.Map // from a server's address to its *breaker
}

// call is the part of a lookup that goes to one server.
type call struct {
	server   string
	breaker  *breaker
	places   []int
	requests []request
	replies  chan []reply
}

// run gives the replies in the order of the requests.
func (r *router) run(ctx context.Context, requests []request, deadline time.Time) []reply {
	askedAt := time.Now()
	if r.mayRunHere(ctx, deadline) {
		return r.runHere(ctx, requests, askedAt, deadline)
	}
	calls, replies := r.split(requests), make([]reply, len(requests))
	for _, one := range calls {
		if !one.breaker.open.Load() && ctx.Err() == nil {
			one.replies = r.start(ctx, one.requests)
		}
	}
	for _, one := range calls {
		got, err := r.collect(ctx, one, askedAt, deadline)
		for number, place := range one.places {
			if replies[place].err = err; err == nil {
				replies[place] = got[number]
			}
		}
	}
	return replies
}

// mayRunHere reports whether go-redis itself will keep the deadline, which saves a hand-over to another goroutine.
// After a failure, commands go back to running detached, since a handshake may need longer than a lookup has.
func (r *router) mayRunHere(ctx context.Context, deadline time.Time) bool {
	single, ok := r.client.(*redis.Client)
	if !ok || !single.Options().ContextTimeoutEnabled || single.Options().ReadTimeout < 0 {
		return false
	}
	callers, limited := ctx.Deadline()
	callerWaits := ctx.Err() == nil && (!limited || callers.After(deadline))
	return callerWaits && r.hasAnswered.Load() && r.breakerOf("").isHealthy()
}

func (r *router) runHere(ctx context.Context, requests []request, askedAt, deadline time.Time) []reply {
	replies := execute(r.deadlines.bound(context.WithoutCancel(ctx), deadline), r.client, requests)
	if !replies[0].isFromRedis() {
		r.noteFailure(&call{breaker: r.breakerOf(""), requests: requests}, replies[0].err, askedAt)
	}
	return replies
}

func (r *router) breakerIsOpen() (open bool) {
	for _, one := range r.breakers.Range {
		open = open || one.(*breaker).open.Load()
	}
	return open
}

func (r *router) split(requests []request) []*call {
	var calls []*call
	byServer := map[string]*call{}
	for place, one := range requests {
		server := r.serverOf(one.key)
		if byServer[server] == nil {
			byServer[server] = &call{server: server, breaker: r.breakerOf(server)}
			calls = append(calls, byServer[server])
		}
		to := byServer[server]
		to.places, to.requests = append(to.places, place), append(to.requests, one)
	}
	return calls
}

// serverOf is empty except on a Cluster.
func (r *router) serverOf(key string) string {
	if _, ok := r.client.(*redis.ClusterClient); ok {
		if primary := r.primaryOf(key); primary != nil {
			return primary.Options().Addr
		}
	}
	return ""
}

// primaryOf is nil on a Cluster that has not answered yet, where go-redis would block to find the routes.
func (r *router) primaryOf(key string) (primary *redis.Client) {
	switch client := r.client.(type) {
	case *redis.Client:
		primary = client
	case *redis.ClusterClient:
		if r.hasAnswered.Load() {
			primary, _ = client.MasterForKey(r.running, key)
		}
	}
	return primary
}

func (r *router) breakerOf(server string) *breaker {
	known, ok := r.breakers.Load(server)
	if !ok {
		known, _ = r.breakers.LoadOrStore(server, &breaker{})
	}
	return known.(*breaker)
}

func (r *router) start(ctx context.Context, requests []request) chan []reply {
	replies := make(chan []reply, 1)
	r.workers.do(func() {
		detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.patience+lingerTime)
		defer cancel()
		got := execute(detached, r.client, requests)
		if got[0].err == nil || errors.Is(got[0].err, redis.Nil) {
			r.hasAnswered.Store(true)
		}
		replies <- got
	})
	return replies
}

// collect waits for a call, and tells its server's breaker how it went.
func (r *router) collect(ctx context.Context, one *call, askedAt, deadline time.Time) ([]reply, error) {
	if one.replies == nil {
		return nil, cmp.Or(ctx.Err(), errBreakerOpen)
	}
	got, err := await(ctx, one.replies, deadline)
	switch {
	case err == nil && got[0].isFromRedis():
		one.breaker.noteAnswer()
		if got[0].isRefusal("CLUSTERDOWN") {
			r.refreshRoutes() // the node may have left the Cluster
		}
	case err == nil:
		r.noteFailure(one, got[0].err, askedAt)
	case errors.Is(err, errLate):
		r.noteFailure(one, err, askedAt)
	default:
		// The caller has left, which says nothing about the server. The rest of the wait will.
		go r.collect(context.Background(), one, askedAt, deadline)
	}
	return got, err
}

func await(ctx context.Context, replies chan []reply, deadline time.Time) ([]reply, error) {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case got := <-replies:
		return got, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-timer.C:
		if len(replies) > 0 {
			return <-replies, nil
		}
		return nil, errLate
	}
}
