package feedquota;

import java.util.Arrays;
import java.util.Comparator;
import java.util.stream.IntStream;

/** The arithmetic on shares and counts that needs no bounds. */
final class Rounding {
  /** Shares are ten-thousandths. */
  static final int WHOLE = 10_000;

  private Rounding() {}

  /** Rounds each amount down or up. Over all draws, the mean is exactly the amount. */
  static int[] sample(int[] amounts, int draw) {
    int[] counts = new int[amounts.length];
    int edge = draw;
    for (int slot = 0; slot < amounts.length; slot++) {
      counts[slot] = (edge + amounts[slot]) / WHOLE - edge / WHOLE;
      edge += amounts[slot];
    }
    return counts;
  }

  /** Cuts the counts to their limits, and hands what was cut to the slots with room. */
  static int[] fitSupply(int[] counts, int[] shares, int[] limits) {
    int[] fitted = new int[counts.length];
    Arrays.setAll(fitted, slot -> Math.min(counts[slot], limits[slot]));
    for (long left = Math.min(sum(counts), sum(limits)) - sum(fitted); left > 0; left--) {
      int next = -1;
      for (int slot = 0; slot < fitted.length; slot++) {
        if (fitted[slot] < limits[slot] && (next < 0 || outranks(slot, next, shares, fitted))) {
          next = slot;
        }
      }
      fitted[next]++;
    }
    return fitted;
  }

  /** Ten-thousandths in proportion to the weights that sum to a whole, by largest remainder. */
  static int[] quantise(double[] weights) {
    // In plain order, as other clients add: a stream's sum would compensate for rounding.
    double total = Arrays.stream(weights).reduce(0, Double::sum);
    double[] exact = Arrays.stream(weights).map(weight -> weight / total * WHOLE).toArray();
    int[] shares = Arrays.stream(exact).mapToInt(share -> (int) share).toArray();
    IntStream.range(0, shares.length)
        .boxed()
        .sorted(Comparator.comparingDouble(slot -> Math.floor(exact[slot]) - exact[slot]))
        .limit(WHOLE - sum(shares))
        .forEach(slot -> shares[slot]++);
    return shares;
  }

  static long sum(int[] numbers) {
    long total = 0;
    for (int number : numbers) {
      total += number;
    }
    return total;
  }

  private static boolean outranks(int slot, int other, int[] shares, int[] counts) {
    int lead = shares[slot] * (counts[other] + 1) - shares[other] * (counts[slot] + 1);
    return lead > 0 || (lead == 0 && counts[slot] < counts[other]);
  }
}
