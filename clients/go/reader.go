package feedquota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// BatchSize is the number of users that share one deadline.
const BatchSize = 100

// Share is one slot's weight in Options.Default.
type Share struct {
	Slot   string
	Weight float64
}

// Options configures a Reader. The zero value is ready to use.
type Options struct {
	Namespace       string        // the pipeline's redis.namespace; "feedquota" by default
	Deadline        time.Duration // the longest that a lookup takes; 50 ms by default
	Default         []Share       // serves until the reader has seen a version
	DefaultPageSize int           // for Default, when a lookup has no count; 10 by default
	Logger          *slog.Logger  // for warnings; slog.Default() by default
}

// Reader looks up quotas. It is safe for concurrent use.
type Reader struct {
	router   *router
	pointer  *pointerCache
	fallback *version
	tally    tally
	log      *quietLog
	stop     context.CancelFunc
}

// NewReader reads through your own client, which may be for one server, a Sentinel group or a Cluster.
// It waits up to a second for Redis, so that the first lookup need not connect. Only bad options are an error.
func NewReader(ctx context.Context, client redis.UniversalClient, options Options) (*Reader, error) {
	if options.Deadline < 0 {
		return nil, fmt.Errorf("feedquota: the deadline %v is negative", options.Deadline)
	}
	r := &Reader{log: newQuietLog(cmp.Or(options.Logger, slog.Default())), tally: tally{lookups: map[Outcome]uint64{}}}
	if len(options.Default) > 0 {
		var err error
		if r.fallback, err = defaultVersion(options.Default, cmp.Or(options.DefaultPageSize, 10)); err != nil {
			return nil, err
		}
	}
	r.pointer = &pointerCache{
		namespace: cmp.Or(options.Namespace, "feedquota"), defaults: slices.Clone(options.Default), log: r.log,
	}

	// The rest of the deadline is for waking up and building the answer.
	patience := cmp.Or(options.Deadline, 50*time.Millisecond) * 4 / 5
	r.router = &router{client: client, patience: patience, log: r.log, workers: make(workers)}
	r.router.deadlines.slack = patience / 20
	r.router.running, r.stop = context.WithCancel(context.Background())
	r.warmUp(ctx)
	return r, nil
}

// Get gives one user's quota. Once the deadline of ctx has passed, that is a fallback. Only a bad option is an error.
func (r *Reader) Get(ctx context.Context, userID string, options ...PageOption) (Quota, error) {
	quotas, err := r.GetMany(ctx, []string{userID}, options...)
	if err != nil {
		return Quota{}, err
	}
	return quotas[0], nil
}

// GetMany gives quotas in the order of userIDs, all from one version. Each BatchSize users have one deadline.
func (r *Reader) GetMany(ctx context.Context, userIDs []string, options ...PageOption) ([]Quota, error) {
	p, err := newPage(options)
	if err != nil {
		return nil, err
	}
	deadline, reached := time.Now().Add(r.router.patience), true
	live, _ := r.pointer.get()
	if live == nil {
		reached = r.reload(ctx, deadline)
		live, _ = r.pointer.get()
	}

	var quotas []Quota
	if live != nil {
		quotas = r.read(ctx, live, userIDs, p, deadline, true)
	} else {
		nothing := found{reason: ReasonRedisUnavailable}
		if reached {
			nothing.reason = ReasonNotPublished
		}
		for _, userID := range userIDs {
			quotas = append(quotas, r.quota(r.fallback, userID, nothing, p))
		}
	}
	r.tally.add(quotas)
	return quotas, nil
}

// Stats is cheap, and does not ask Redis.
func (r *Reader) Stats() Stats {
	stats := r.tally.stats()
	stats.PointerAge, stats.HasPointer = r.pointer.age()
	stats.BreakerOpen = r.router.breakerIsOpen()
	return stats
}

// Close ends the probes in the background. It leaves your client open.
func (r *Reader) Close() {
	r.stop()
}

// warmUp reads the pointer and some users, which has go-redis connect to a Cluster's shards.
func (r *Reader) warmUp(ctx context.Context) {
	deadline := time.Now().Add(connectTime)
	r.reload(ctx, deadline)
	if live, _ := r.pointer.get(); live != nil {
		anybody := make([]string, BatchSize)
		for number := range anybody {
			anybody[number] = strconv.Itoa(number)
		}
		r.fetch(ctx, live, anybody, deadline, false)
	}
}

// read takes every user from one version. If that proves to have been replaced, they are all read again, once.
func (r *Reader) read(
	ctx context.Context, from *version, userIDs []string, p page, deadline time.Time, mayRestart bool,
) []Quota {
	quotas := make([]Quota, 0, len(userIDs))
	for batch := range slices.Chunk(userIDs, BatchSize) {
		_, due := r.pointer.get()
		checksPointer := mayRestart && due && len(quotas) == 0
		values := r.fetch(ctx, from, batch, deadline, checksPointer)
		lost := mayRestart && slices.Contains(values, found{reason: ReasonMissingBucket})
		if lost && !checksPointer {
			r.reload(ctx, deadline)
		}
		// Whole answers from the version before are better than a second read that would run out of time.
		if lost || checksPointer && time.Until(deadline) > r.router.patience/2 {
			if latest, _ := r.pointer.get(); latest != from {
				return r.read(ctx, latest, userIDs, p, deadline, false)
			}
		}
		for place, userID := range batch {
			quotas = append(quotas, r.quota(from, userID, values[place], p))
		}
		deadline = time.Now().Add(r.router.patience)
	}
	return quotas
}

// fetch asks for the pointer beside the values and not before them, so that losing its shard costs no user.
func (r *Reader) fetch(
	ctx context.Context, from *version, userIDs []string, deadline time.Time, withPointer bool,
) []found {
	requests := make([]request, len(userIDs), len(userIDs)+1)
	for place, userID := range userIDs {
		requests[place] = request{key: from.keyOf(userID), userID: userID}
	}
	if withPointer {
		requests = append(requests, r.pointer.request())
	}
	askedAt := time.Now()
	replies := r.router.run(ctx, requests, deadline)
	if withPointer {
		r.pointer.accept(replies[len(userIDs)], askedAt)
	}
	values := make([]found, len(userIDs))
	for place, userID := range userIDs {
		values[place] = r.interpret(userID, replies[place])
	}
	return values
}

// reload reports whether Redis answered.
func (r *Reader) reload(ctx context.Context, deadline time.Time) bool {
	askedAt := time.Now()
	return r.pointer.accept(r.router.run(ctx, []request{r.pointer.request()}, deadline)[0], askedAt)
}

func (r *Reader) interpret(userID string, answer reply) found {
	fields, _ := answer.value.([]any)
	switch {
	case answer.isRefusal("WRONGTYPE"):
		return found{reason: ReasonBadValue}
	case answer.err != nil || len(fields) != 2:
		if !errors.Is(answer.err, context.Canceled) {
			r.log.warn("quotas are falling back", "error", answer.err)
		}
		return found{reason: ReasonRedisUnavailable}
	case fields[1] == nil:
		return found{reason: ReasonMissingBucket}
	case fields[0] == nil || userID == marker:
		return found{reason: ReasonUnknownUser}
	}
	value, _ := fields[0].(string)
	return found{value: value}
}

func (r *Reader) quota(from *version, userID string, stored found, p page) Quota {
	if from == nil {
		return Quota{UserID: userID, Source: SourceUnavailable, Reason: stored.reason, Stale: true}
	}
	quota := from.quota(userID, stored, p)
	if quota.Reason == ReasonBadValue {
		r.log.warn("Redis holds a damaged value; run `feedquota verify`", "version", from.id)
	}
	quota.log = r.log
	return quota.Within(p.available)
}
