package feedquota

import (
	"sync"
	"sync/atomic"
	"time"
)

const failuresToOpen = 3

// breaker says when to stop waiting for a server.
type breaker struct {
	open     atomic.Bool
	failures atomic.Int32
	mu       sync.Mutex
	failedAt time.Time
}

func (b *breaker) isHealthy() bool {
	return b.failures.Load() == 0 && !b.open.Load()
}

func (b *breaker) noteAnswer() {
	b.failures.Store(0)
}

// noteFailure reports whether it opened the breaker.
// Waits that overlap count once: one stall fails every lookup in flight.
func (b *breaker) noteFailure(askedAt time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open.Load() || askedAt.Before(b.failedAt) {
		return false
	}
	b.failedAt = time.Now()
	return b.failures.Add(1) >= failuresToOpen && b.open.CompareAndSwap(false, true)
}

func (b *breaker) close() {
	b.failures.Store(0)
	b.open.Store(false)
}
