package feedquota

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// The pointer's JSON. Every value is a Go pointer, since null would otherwise pass for 0 or "".
type storedPointer struct {
	Format     *int         `json:"format"`
	Version    *string      `json:"version"`
	Copy       *string      `json:"copy"`
	Day        *string      `json:"day"`
	StaleAt    *int64       `json:"stale_at"`
	Buckets    *int64       `json:"buckets"`
	Slots      []*string    `json:"slots"`
	Experiment string       `json:"experiment"`
	Arms       []*storedArm `json:"arms"`
}

type storedArm struct {
	Name     *string  `json:"name"`
	Points   [][]*int `json:"points"`
	PageSize *int     `json:"page_size"`
	Floors   []*int   `json:"floors"`
	Caps     []*int   `json:"caps"`
	Rounding *string  `json:"rounding"`
	Salt     *int     `json:"salt"`
	Fallback []*int   `json:"fallback"`

	Context json.RawMessage `json:"context"` // read apart, so that damage to it does not cost the pointer
}

// parsePointer refuses a pointer from which some lookup could not be answered.
func parsePointer(stored, namespace string, log *quietLog) (*version, error) {
	var p storedPointer
	err := json.Unmarshal([]byte(stored), &p)
	switch {
	case p.Format != nil && *p.Format != keyFormat:
		return nil, fmt.Errorf("its format is not %d; upgrade this reader", keyFormat)
	case err != nil:
		return nil, err
	case !utf8.ValidString(stored):
		return nil, errors.New("it is not UTF-8")
	case p.Format == nil || p.Version == nil || p.Copy == nil || p.Day == nil || p.StaleAt == nil:
		return nil, errors.New("it lacks its format, version, copy, day or stale_at")
	case p.Buckets == nil || *p.Buckets < 1:
		return nil, errors.New("it has no buckets")
	case len(p.Slots) == 0:
		return nil, errors.New("it has no slots")
	}

	v := &version{
		id: *p.Version, day: *p.Day, staleAt: *p.StaleAt, experiment: p.Experiment,
		prefix: namespace + ":" + *p.Copy + ":", buckets: *p.Buckets,
	}
	for _, slot := range p.Slots {
		if slot == nil || slices.Contains(v.slots, *slot) {
			return nil, errors.New("a slot is null or repeated")
		}
		v.slots = append(v.slots, *slot)
	}
	for _, stored := range p.Arms {
		parsed, err := stored.parse(len(v.slots))
		if err != nil {
			return nil, err
		}
		if parsed.multipliers, err = parseMultipliers(stored.Context, len(v.slots)); err != nil {
			log.warn("ignoring an arm's context", "arm", parsed.name, "error", err)
		}
		v.arms = append(v.arms, parsed)
	}
	if len(v.arms) == 0 || v.experiment != "" && !coverEveryPoint(v.arms) {
		return nil, errors.New("it leaves users without an arm")
	}
	return v, nil
}

func (s *storedArm) parse(slots int) (*arm, error) {
	if s == nil || s.Name == nil || s.Rounding == nil || s.Points == nil || s.Fallback == nil {
		return nil, errors.New("an arm lacks its name, rounding, points or fallback")
	}
	if s.PageSize == nil || *s.PageSize < 1 || *s.PageSize > MaxCount {
		return nil, errors.New("an arm's page_size is out of range")
	}
	rules := bounds{*s.PageSize, wholeNumbers(s.Floors, slots), wholeNumbers(s.Caps, slots)}
	if rules.low == nil || rules.high == nil {
		return nil, errors.New("an arm's floors or caps are out of range")
	}
	for slot, floor := range rules.low {
		if rules.high[slot] = min(rules.high[slot], rules.count); floor > rules.high[slot] {
			return nil, errors.New("an arm has a floor above its cap")
		}
	}
	if sum(rules.low) > rules.count || sum(rules.high) < rules.count {
		return nil, errors.New("no page can obey an arm's floors and caps")
	}

	if s.Salt != nil && (*s.Salt < 0 || *s.Salt >= allPoints) {
		return nil, errors.New("an arm's salt is out of range")
	}

	parsed := &arm{name: *s.Name, rules: rules, sampled: *s.Rounding == "sampled", salt: s.Salt}
	if parsed.fallback = wholeNumbers(s.Fallback, slots); len(s.Fallback) > 0 && sum(parsed.fallback) != whole {
		return nil, fmt.Errorf("an arm's fallback does not sum to %d", whole)
	}
	for _, stored := range s.Points {
		ends := wholeNumbers(stored, 2)
		if ends == nil {
			return nil, errors.New("an arm's points are out of range")
		}
		parsed.points = append(parsed.points, pointRange{ends[0], ends[1]})
	}
	return parsed, nil
}

// wholeNumbers gives nil unless there are length of them, each from 0 to 10,000.
func wholeNumbers(stored []*int, length int) []int {
	if len(stored) != length {
		return nil
	}
	numbers := make([]int, length)
	for place, number := range stored {
		if number == nil || *number < 0 || *number > whole {
			return nil
		}
		numbers[place] = *number
	}
	return numbers
}

func coverEveryPoint(arms []*arm) bool {
	var ranges []pointRange
	for _, one := range arms {
		ranges = append(ranges, one.points...)
	}
	slices.SortFunc(ranges, func(a, b pointRange) int { return cmp.Compare(a.start, b.start) })
	covered := 0
	for _, points := range ranges {
		if points.start <= covered {
			covered = max(covered, points.end)
		}
	}
	return covered >= allPoints
}
