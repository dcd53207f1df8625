package feedquota

import (
	"math"
	"slices"
)

// Source says what kind of quota a lookup gave.
type Source string

// The sources of a quota.
const (
	SourceModel       Source = "model"       // the user's own
	SourceFallback    Source = "fallback"    // the mean shares of the user's arm, or else Options.Default
	SourceControl     Source = "control"     // empty, because the user's arm has no quota: use your old logic
	SourceUnavailable Source = "unavailable" // empty, because the reader has seen no version and has no default
)

// Reason says why Redis gave no value. It is empty when Redis gave one.
type Reason string

// The reasons for which Redis gives no value.
const (
	ReasonUnknownUser      Reason = "unknown_user"
	ReasonMissingBucket    Reason = "missing_bucket"
	ReasonBadValue         Reason = "bad_value"
	ReasonRedisUnavailable Reason = "redis_unavailable"
	ReasonNotPublished     Reason = "not_published"
)

// Quota divides one user's page among slots.
type Quota struct {
	UserID   string
	Counts   map[string]int // by slot, and empty when there is no quota to obey
	Shares   map[string]float64
	Source   Source
	Reason   Reason
	Stale    bool // the version is overdue, and is served all the same
	Day      string
	Version  string
	Arm      string
	Unfilled int // places that the supply and the caps leave empty

	slots   []string
	caps    []int
	context contextUse
	log     *quietLog
}

// Slots lists the slots in the published order.
func (q Quota) Slots() []string {
	return slices.Clone(q.slots)
}

// Within gives the quota with no more of a slot than is available. The rest goes to the user's next preferences,
// within the caps. A negative supply counts as none.
func (q Quota) Within(available map[string]int) Quota {
	if len(q.slots) == 0 || len(available) == 0 {
		return q
	}
	for slot := range available {
		// Not an error, since a new version may drop a slot that the service still names.
		if !slices.Contains(q.slots, slot) {
			q.log.warn("the supply names a slot that does not exist", "slot", slot, "slots", q.slots)
		}
	}
	counts, shares, limits := make([]int, len(q.slots)), make([]int, len(q.slots)), slices.Clone(q.caps)
	for place, slot := range q.slots {
		counts[place], shares[place] = q.Counts[slot], int(math.Round(q.Shares[slot]*whole))
		if supply, short := available[slot]; short {
			limits[place] = min(limits[place], max(supply, 0))
		}
	}
	fitted := fitSupply(counts, shares, limits)
	q.Unfilled += sum(counts) - sum(fitted)
	q.Counts, q.caps = countsBySlot(q.slots, fitted), limits
	return q
}

func countsBySlot(slots []string, counts []int) map[string]int {
	bySlot := make(map[string]int, len(slots))
	for place, slot := range slots {
		bySlot[slot] = counts[place]
	}
	return bySlot
}

func sharesBySlot(slots []string, shares []int) map[string]float64 {
	bySlot := make(map[string]float64, len(slots))
	for place, slot := range slots {
		bySlot[slot] = float64(shares[place]) / whole
	}
	return bySlot
}
