package feedquota

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

const (
	largestMultiplier = 1_000_000
	largestFactor     = 100_000_000 // so that every product fits into 64 bits
)

// table has, for each value of one name, a multiplier for each slot in ten-thousandths.
type table struct {
	name string
	rows map[string][]int64
}

// multipliers are one arm's tables, in the pointer's order.
type multipliers struct{ users, fallback []table }

// contextUse says what became of a lookup's context in one quota.
type contextUse struct{ applied, unknown bool }

// parseMultipliers gives none if any part of an arm's context is damaged.
func parseMultipliers(stored json.RawMessage, slots int) (multipliers, error) {
	var parsed multipliers
	if stored == nil {
		return parsed, nil
	}
	var entries []struct {
		Name     *string            `json:"name"`
		Users    map[string][]int64 `json:"users"`
		Fallback map[string][]int64 `json:"fallback"`
	}
	if err := json.Unmarshal(stored, &entries); err != nil {
		return multipliers{}, err
	}
	for _, entry := range entries {
		if entry.Name == nil || slices.ContainsFunc(parsed.users, func(t table) bool { return t.name == *entry.Name }) {
			return multipliers{}, errors.New("a name is missing or repeated")
		}
		if !areSound(entry.Users, slots) || !areSound(entry.Fallback, slots) {
			return multipliers{}, fmt.Errorf(
				"a table is missing, or has a row that is not %d numbers from 1 to %d", slots, largestMultiplier)
		}
		parsed.users = append(parsed.users, table{*entry.Name, entry.Users})
		parsed.fallback = append(parsed.fallback, table{*entry.Name, entry.Fallback})
	}
	return parsed, nil
}

func areSound(rows map[string][]int64, slots int) bool {
	for _, row := range rows {
		if len(row) != slots || slices.Min(row) < 1 || slices.Max(row) > largestMultiplier {
			return false
		}
	}
	return rows != nil
}

// inContext gives the shares as the tables' rows for the values move them.
func inContext(shares []int, tables []table, values map[string]string) ([]int, contextUse) {
	var factors []int64
	applied := 0
	for _, one := range tables {
		if value, given := values[one.name]; given && one.rows[value] != nil {
			factors = combine(factors, one.rows[value])
			applied++
		}
	}
	if applied > 0 {
		shares = multiply(shares, factors)
	}
	return shares, contextUse{applied: applied > 0, unknown: applied < len(values)}
}

// combine multiplies the factors so far, or nil for none, by one more row.
func combine(factors, row []int64) []int64 {
	if factors == nil {
		return slices.Clone(row)
	}
	for slot, multiplier := range row {
		factors[slot] = min(max(factors[slot]*multiplier/whole, 1), largestFactor)
	}
	return factors
}

// multiply gives shares in proportion to share x factor, which again sum to exactly whole.
func multiply(shares []int, factors []int64) []int {
	var total, soFar int64
	for slot, share := range shares {
		total += int64(share) * factors[slot]
	}
	multiplied, lastEdge := make([]int, len(shares)), 0
	for slot, share := range shares {
		soFar += int64(share) * factors[slot]
		edge := int(soFar * whole / total)
		multiplied[slot], lastEdge = edge-lastEdge, edge
	}
	return multiplied
}
