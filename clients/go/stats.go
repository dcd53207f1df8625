package feedquota

import (
	"maps"
	"sync"
	"time"
)

// Outcome is a kind of answer that Stats counts.
type Outcome struct {
	Source Source
	Reason Reason
}

// Stats says what a reader has answered since it was made. Each user of a batch counts.
type Stats struct {
	Lookups     map[Outcome]uint64
	Stale       uint64
	HasPointer  bool
	PointerAge  time.Duration // since Redis last gave a pointer that the reader could use
	BreakerOpen bool          // for any server

	WithContext    uint64 // quotas to which some of the context applied
	UnknownContext uint64 // quotas for which some of it had no multipliers
}

type tally struct {
	mu      sync.Mutex
	lookups map[Outcome]uint64

	stale, withContext, unknownContext uint64
}

func (t *tally) add(quotas []Quota) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, quota := range quotas {
		t.lookups[Outcome{quota.Source, quota.Reason}]++
		if quota.Stale {
			t.stale++
		}
		if quota.context.applied {
			t.withContext++
		}
		if quota.context.unknown {
			t.unknownContext++
		}
	}
}

func (t *tally) stats() Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Stats{
		Lookups: maps.Clone(t.lookups), Stale: t.stale, WithContext: t.withContext, UnknownContext: t.unknownContext,
	}
}
