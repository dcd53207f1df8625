package feedquota

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const pointerCacheTime = 2 * time.Second

// pointerCache holds the last pointer that the reader could use.
type pointerCache struct {
	namespace string
	defaults  []Share
	log       *quietLog

	mu                      sync.RWMutex
	version                 *version
	stored                  string
	answeredAt, confirmedAt time.Time
}

func (c *pointerCache) request() request {
	return request{key: pointerKey(c.namespace), isPointer: true}
}

func (c *pointerCache) get() (live *version, due bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.version, time.Since(c.answeredAt) >= pointerCacheTime
}

func (c *pointerCache) age() (age time.Duration, known bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.version == nil {
		return 0, false
	}
	return time.Since(c.confirmedAt), true
}

// accept takes Redis's answer, unless one to a later question has overtaken it. It reports whether there was an answer.
func (c *pointerCache) accept(answer reply, askedAt time.Time) bool {
	missing := errors.Is(answer.err, redis.Nil)
	if answer.err != nil && !missing && !answer.isRefusal("WRONGTYPE") {
		c.log.warn("cannot read the pointer", "error", answer.err)
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if askedAt.Before(c.answeredAt) {
		return true
	}
	c.answeredAt = askedAt
	if missing {
		c.log.warn("nothing is live in this namespace and database", "namespace", c.namespace)
		return true
	}
	if stored, _ := answer.value.(string); c.version == nil || stored != c.stored {
		parsed, err := parsePointer(stored, c.namespace, c.log)
		if err != nil {
			c.log.warn("ignoring the pointer", "namespace", c.namespace, "error", err)
			return true
		}
		c.version, c.stored = parsed, stored
		c.reportUnknownDefaults(parsed.slots)
	}
	c.confirmedAt = askedAt
	return true
}

// reportUnknownDefaults warns now, or the mistake would show only once Redis is away when a reader starts.
func (c *pointerCache) reportUnknownDefaults(slots []string) {
	var unknown []string
	for _, share := range c.defaults {
		if !slices.Contains(slots, share.Slot) {
			unknown = append(unknown, share.Slot)
		}
	}
	if unknown != nil {
		c.log.warn("the default names a slot that does not exist", "unknown", unknown, "slots", slots)
	}
}
