package feedquota

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const mostDigits = 5

// version is the pointer as a reader has it.
type version struct {
	id, day, experiment, prefix string
	staleAt, buckets            int64
	slots                       []string
	arms                        []*arm
}

type arm struct {
	name     string
	points   []pointRange
	rules    bounds
	sampled  bool
	salt     *int  // of the daily draw
	fallback []int // empty in an arm without a quota

	multipliers multipliers
}

type pointRange struct{ start, end int }

// found is a user's stored value, unless it has the reason why there is none.
type found struct {
	value  string
	reason Reason
}

// defaultVersion has the caller's shares, no users and no rules.
func defaultVersion(shares []Share, pageSize int) (*version, error) {
	if pageSize < 1 || pageSize > MaxCount {
		return nil, fmt.Errorf("feedquota: DefaultPageSize must be from 1 to %d, not %d", MaxCount, pageSize)
	}
	var slots []string
	var weights []float64
	for _, share := range shares {
		if slices.Contains(slots, share.Slot) {
			return nil, fmt.Errorf("feedquota: Default names the slot %q twice", share.Slot)
		}
		slots, weights = append(slots, share.Slot), append(weights, share.Weight)
	}
	if total := sum(weights); total == 0 || math.IsNaN(total) || math.IsInf(total, 0) || slices.Min(weights) < 0 {
		return nil, errors.New("feedquota: the weights of Default must be 0 or more, and not all 0")
	}
	rules := bounds{pageSize, make([]int, len(slots)), slices.Repeat([]int{pageSize}, len(slots))}
	return &version{slots: slots, arms: []*arm{{rules: rules, fallback: quantise(weights)}}}, nil
}

func (v *version) keyOf(userID string) string {
	return v.prefix + strconv.FormatInt(bucketOf(userID, v.buckets), 10)
}

func (v *version) quota(userID string, stored found, p page) Quota {
	q := Quota{UserID: userID, Source: SourceModel, Reason: stored.reason, Day: v.day, Version: v.id}
	q.Stale = time.Now().Unix() >= v.staleAt
	own, counts, shares := v.decode(stored.value)
	if own == nil {
		own = v.armOf(userID)
		q.Source, shares = SourceFallback, own.fallback
		if q.Reason == "" {
			q.Reason = ReasonBadValue
		}
	}
	q.Arm = own.name
	if len(shares) == 0 {
		q.Source = SourceControl
		return q
	}

	tables := own.multipliers.users
	if q.Source == SourceFallback {
		tables = own.multipliers.fallback
	}
	if shares, q.context = inContext(shares, tables, p.context); q.context.applied {
		counts = nil
	}

	rules := own.rules
	if p.hasCount {
		rules = rules.resized(p.count)
	}
	switch {
	case own.sampled && p.hasRequestID:
		counts = sample(own.rules.project(shares, rules.count), pointOf(userID, p.requestID))
	case counts != nil && rules.count == own.rules.count:
		// The stored counts serve.
	case own.sampled && own.salt != nil:
		counts = sample(own.rules.project(shares, rules.count), dailyDrawOf(userID, *own.salt))
	default:
		counts = rules.closest(shares)
	}
	q.slots, q.caps = v.slots, rules.high
	q.Counts, q.Shares = countsBySlot(v.slots, counts), sharesBySlot(v.slots, shares)
	return q
}

// decode gives no arm for a value that the publisher could not have stored.
func (v *version) decode(value string) (own *arm, counts, shares []int) {
	armText, rest, _ := strings.Cut(value, "|")
	countsText, rest, hasShares := strings.Cut(rest, "|")
	sharesText, _, _ := strings.Cut(rest, "|")
	slots := len(v.slots)
	numbers := make([]int, 1+2*slots)
	if !hasShares || !readNumbers(armText, numbers[:1]) || numbers[0] >= len(v.arms) {
		return nil, nil, nil
	}
	own, counts, shares = v.arms[numbers[0]], numbers[1:1+slots], numbers[1+slots:]
	if len(own.fallback) == 0 && countsText == "" && sharesText == "" {
		return own, nil, nil
	}
	if len(own.fallback) == 0 || !readNumbers(countsText, counts) || !readNumbers(sharesText, shares) {
		return nil, nil, nil
	}
	if !own.rules.admit(counts) || sum(shares) != whole {
		return nil, nil, nil
	}
	return own, counts, shares
}

// armOf keeps a new user, or any user while Redis is away, in the arm that the publisher would give them.
func (v *version) armOf(userID string) *arm {
	if v.experiment != "" {
		point := pointOf(v.experiment, userID)
		for _, one := range v.arms {
			if slices.ContainsFunc(one.points, func(r pointRange) bool { return r.start <= point && point < r.end }) {
				return one
			}
		}
	}
	return v.arms[0]
}

// readNumbers reports whether the text has just enough numbers, with commas between them, to fill the zeroed slice.
func readNumbers(text string, into []int) bool {
	place, digits := 0, 0
	for _, character := range []byte(text) {
		switch {
		case '0' <= character && character <= '9' && digits < mostDigits:
			into[place] = 10*into[place] + int(character-'0')
			digits++
		case character == ',' && digits > 0 && place < len(into)-1:
			place, digits = place+1, 0
		default:
			return false
		}
	}
	return digits > 0 && place == len(into)-1
}
