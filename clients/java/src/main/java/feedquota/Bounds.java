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
        bySlot(slot -> low[slot] * size / count),
        bySlot(slot -> (high[slot] * size + count - 1) / count));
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

  /** The point within the bounds that is nearest to the shares, in ten-thousandths of a place. */
  int[] project(int[] shares) {
    int total = count * WHOLE;
    int[] amounts = shifted(shares, 0);
    if (sum(amounts) == total) {
      return amounts;
    }
    int fits = -total;
    int tooLarge = total + 1;
    while (tooLarge - fits > 1) {
      int middle = Math.floorDiv(fits + tooLarge, 2);
      if (sum(shifted(shares, middle)) > total) {
        tooLarge = middle;
      } else {
        fits = middle;
      }
    }
    amounts = shifted(shares, fits);
    int[] further = shifted(shares, tooLarge);
    for (int slot = 0; slot < amounts.length && sum(amounts) < total; slot++) {
      amounts[slot] = further[slot];
    }
    return amounts;
  }

  private int[] shifted(int[] shares, int by) {
    return bySlot(slot -> clamp(shares[slot] * count + by, low[slot] * WHOLE, high[slot] * WHOLE));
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
