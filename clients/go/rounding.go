package feedquota

import (
	"cmp"
	"slices"
	"sort"
)

// MaxCount is the largest page.
const MaxCount = 10_000

const whole = 10_000 // shares are ten-thousandths

// bounds are the fewest and the most places of each slot on a page of count.
type bounds struct {
	count     int
	low, high []int
}

// resized rounds lows down and highs up, so that rules which fit one page fit all.
func (b bounds) resized(count int) bounds {
	if count == b.count {
		return b
	}
	resized := bounds{count, make([]int, len(b.low)), make([]int, len(b.high))}
	from, to := int64(b.count), int64(count) // their product can pass 32 bits
	for slot := range b.low {
		resized.low[slot] = int(int64(b.low[slot]) * to / from)
		resized.high[slot] = int((int64(b.high[slot])*to + from - 1) / from)
	}
	return resized
}

// admit reports whether the counts fill the page within the bounds.
func (b bounds) admit(counts []int) bool {
	for slot, count := range counts {
		if count < b.low[slot] || count > b.high[slot] {
			return false
		}
	}
	return sum(counts) == b.count
}

// closest gives the counts that lie nearest to the shares in squared error. Ties favour earlier slots.
func (b bounds) closest(shares []int) []int {
	counts := make([]int, len(shares))
	for slot, share := range shares {
		counts[slot] = min(max(share*b.count/whole, b.low[slot]), b.high[slot])
	}
	owed := func(slot int) int { return shares[slot]*b.count - counts[slot]*whole }
	for range b.count - sum(counts) {
		most := -1
		for slot := range counts {
			if counts[slot] < b.high[slot] && (most < 0 || owed(slot) > owed(most)) {
				most = slot
			}
		}
		counts[most]++
	}
	for range sum(counts) - b.count {
		least := -1
		for slot := range counts {
			if counts[slot] > b.low[slot] && (least < 0 || owed(slot) <= owed(least)) {
				least = slot
			}
		}
		counts[least]--
	}
	return counts
}

// project gives the mean page of count that is nearest to the shares, in ten-thousandths of a place.
// The bounds hold in that mean: a low of 1 in 10 gives 0.9 places of 9.
func (b bounds) project(shares []int, count int) []int {
	total := count * whole
	mean := b.resized(total)
	shifted := func(by int) []int {
		amounts := make([]int, len(shares))
		for slot, share := range shares {
			amounts[slot] = min(max(share*count+by, mean.low[slot]), mean.high[slot])
		}
		return amounts
	}
	if amounts := shifted(0); sum(amounts) == total {
		return amounts
	}
	firstTooLarge := sort.Search(2*total+1, func(step int) bool { return sum(shifted(step-total)) > total }) - total
	amounts, further := shifted(firstTooLarge-1), shifted(firstTooLarge)
	missing := total - sum(amounts)
	for slot := range amounts {
		if missing > 0 && further[slot] > amounts[slot] {
			amounts[slot]++
			missing--
		}
	}
	return amounts
}

// sample rounds each amount down or up. Over all draws, the mean is exactly the amount.
func sample(amounts []int, draw int) []int {
	counts := make([]int, len(amounts))
	edge := draw
	for slot, amount := range amounts {
		counts[slot] = (edge+amount)/whole - edge/whole
		edge += amount
	}
	return counts
}

// fitSupply cuts the counts to their limits, and hands what was cut to the slots with room, by their shares.
func fitSupply(counts, shares, limits []int) []int {
	fitted := make([]int, len(counts))
	for slot, count := range counts {
		fitted[slot] = min(count, limits[slot])
	}
	outranks := func(slot, other int) bool {
		lead := shares[slot]*(fitted[other]+1) - shares[other]*(fitted[slot]+1)
		return lead > 0 || lead == 0 && fitted[slot] < fitted[other]
	}
	for range min(sum(counts), sum(limits)) - sum(fitted) {
		next := -1
		for slot := range fitted {
			if fitted[slot] < limits[slot] && (next < 0 || outranks(slot, next)) {
				next = slot
			}
		}
		fitted[next]++
	}
	return fitted
}

// quantise gives ten-thousandths in proportion to the weights that sum to a whole, by largest remainder.
func quantise(weights []float64) []int {
	total := sum(weights)
	shares, remainders, order := make([]int, len(weights)), make([]float64, len(weights)), make([]int, len(weights))
	for slot, weight := range weights {
		exact := float64(weight / total * whole) // the conversion keeps the compiler from fusing operations
		shares[slot], order[slot] = int(exact), slot
		remainders[slot] = exact - float64(shares[slot])
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(remainders[b], remainders[a]) })
	for _, slot := range order[:whole-sum(shares)] {
		shares[slot]++
	}
	return shares
}

func sum[Number int | float64](numbers []Number) (total Number) {
	for _, number := range numbers {
		total += number
	}
	return total
}
