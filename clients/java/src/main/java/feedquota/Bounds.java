package feedquota;

import static feedquota.Rounding.WHOLE;
import static feedquota.Rounding.sum;

import java.util.Arrays;
import java.util.function.IntUnaryOperator;

/** The fewest and the most places of each slot on a page of {@code count}. */
record Bounds(int count, int[] low, int[] high) {

  /** Lows round down and highs up, so that rules which fit one page fit all. */
  Bounds resized(int size) {
    if (size == count) {
      return this;
    }
    return new Bounds(
        size,
        bySlot(slot -> (int) ((long) low[slot] * size / count)),
        bySlot(slot -> (int) (((long) high[slot] * size + count - 1) / count)));
  }

  /** Whether the counts fill the page within the bounds. */
  boolean admit(int[] counts) {
    for (int slot = 0; slot < counts.length; slot++) {
      if (counts[slot] < low[slot] || counts[slot] > high[slot]) {
        return false;
      }
    }
    return sum(counts) == count;
  }

  /** The counts that lie nearest to the shares in squared error. Ties favour earlier slots. */
  int[] closest(int[] shares) {
    int[] counts = bySlot(slot -> clamp(shares[slot] * count / WHOLE, low[slot], high[slot]));
    IntUnaryOperator owed = slot -> shares[slot] * count - counts[slot] * WHOLE;
    while (sum(counts) < count) {
      int most = -1;
      for (int slot = 0; slot < counts.length; slot++) {
        boolean isOwedMore = most < 0 || owed.applyAsInt(slot) > owed.applyAsInt(most);
        if (counts[slot] < high[slot] && isOwedMore) {
          most = slot;
        }
      }
      counts[most]++;
    }
    while (sum(counts) > count) {
      int least = -1;
      for (int slot = 0; slot < counts.length; slot++) {
        boolean isOwedNoMore = least < 0 || owed.applyAsInt(slot) <= owed.applyAsInt(least);
        if (counts[slot] > low[slot] && isOwedNoMore) {
          least = slot;
        }
      }
      counts[least]--;
    }
    return counts;
  }

  /**
   * The mean page of {@code size} that is nearest to the shares, in ten-thousandths of a place. The
   * bounds hold in that mean: a low of 1 in 10 gives 0.9 places of 9.
   */
  int[] project(int[] shares, int size) {
    return resized(size * WHOLE).nearest(bySlot(slot -> shares[slot] * size));
  }

  /** The point within the bounds that is nearest to one which already sums to the count. */
  private int[] nearest(int[] wanted) {
    int[] amounts = shifted(wanted, 0);
    if (sum(amounts) == count) {
      return amounts;
    }
    int fits = -count;
    int tooLarge = count + 1;
    while (tooLarge - fits > 1) {
      int middle = Math.floorDiv(fits + tooLarge, 2);
      if (sum(shifted(wanted, middle)) > count) {
        tooLarge = middle;
      } else {
        fits = middle;
      }
    }
    amounts = shifted(wanted, fits);
    int[] further = shifted(wanted, tooLarge);
    for (int slot = 0; slot < amounts.length && sum(amounts) < count; slot++) {
      amounts[slot] = further[slot];
    }
    return amounts;
  }

  private int[] shifted(int[] wanted, int by) {
    return bySlot(slot -> clamp(wanted[slot] + by, low[slot], high[slot]));
  }

  private int[] bySlot(IntUnaryOperator valueOf) {
    int[] values = new int[low.length];
    Arrays.setAll(values, valueOf);
    return values;
  }

  private static int clamp(int value, int least, int most) {
    return Math.min(Math.max(value, least), most);
  }
}
