package feedquota

import (
	"context"
	"log/slog"
	"math"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// What Redis does to a reader is in the fault suite. These tests are of what is particular to Go.

func silentServer(t *testing.T) *redis.Client {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	client := redis.NewClient(&redis.Options{Addr: listener.Addr().String()})
	t.Cleanup(func() { _, _ = client.Close(), listener.Close() })
	return client
}

// newQuietReader does not wait for the server.
func newQuietReader(t *testing.T, options Options) (*Reader, error) {
	t.Helper()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	options.Logger = slog.New(slog.DiscardHandler)
	return NewReader(ended, silentServer(t), options)
}

func TestAnEndedContextGivesTheFallbackLongBeforeTheDeadline(t *testing.T) {
	reader, _ := newQuietReader(t, Options{Deadline: time.Hour, Default: []Share{{"video", 1}}})
	defer reader.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	quota, err := reader.Get(ctx, "u")
	got := []any{quota.Counts, quota.Source, quota.Reason, err}
	expect(t, "quota", got, []any{map[string]int{"video": 10}, SourceFallback, ReasonRedisUnavailable, nil})
}

func TestCallersWhoLeaveEarlyStillOpenTheBreaker(t *testing.T) {
	reader, _ := newQuietReader(t, Options{})
	defer reader.Close()
	for limit := time.Now().Add(30 * time.Second); !reader.Stats().BreakerOpen; {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		_, _ = reader.Get(ctx, "u")
		cancel()
		if time.Now().After(limit) {
			t.Fatal("the breaker stayed closed")
		}
	}
}

func TestBadArgumentsAreErrors(t *testing.T) {
	for _, options := range []Options{
		{Deadline: -1},
		{Default: []Share{{"a", 0}}},
		{Default: []Share{{"a", 2}, {"b", -1}}},
		{Default: []Share{{"a", math.NaN()}}},
		{Default: []Share{{"a", 1}, {"a", 1}}},
		{Default: []Share{{"a", 1}}, DefaultPageSize: MaxCount + 1},
	} {
		_, err := newQuietReader(t, options)
		expect(t, options, err != nil, true)
	}
	reader, _ := newQuietReader(t, Options{})
	for _, count := range []int{-1, MaxCount + 1} {
		_, err := reader.Get(t.Context(), "u", WithCount(count))
		expect(t, count, err != nil, true)
	}
}

func TestADefaultSlotThatTheLiveVersionLacksIsLogged(t *testing.T) {
	for slot, warnings := range map[string]int{"video": 0, "vidoe": 1} {
		var logged strings.Builder
		reader, _ := newQuietReader(t, Options{Default: []Share{{"article", 1}, {slot, 3}}})
		reader.Close()
		reader.pointer.log = newQuietLog(slog.New(slog.NewTextHandler(&logged, nil)))
		reader.pointer.accept(reply{value: string(vectors(t)["pointer"])}, time.Now())
		live, _ := reader.pointer.get()
		expect(t, slot, live.id, "v1")
		expect(t, slot, strings.Count(logged.String(), "unknown=["+slot+"]"), warnings)
	}
}
