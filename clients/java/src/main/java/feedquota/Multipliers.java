package feedquota;

import static feedquota.Rounding.WHOLE;

import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** An arm's multipliers for its users, or for its fallback, in the pointer's order. */
record Multipliers(List<Table> tables) {
  static final Multipliers NONE = new Multipliers(List.of());
  static final int LARGEST = 1_000_000;

  /** Low enough for every product to fit into 64 bits. */
  private static final long LARGEST_FACTOR = 100_000_000;

  /** For each value of one name, a multiplier for each slot in ten-thousandths. */
  record Table(String name, Map<String, int[]> rows) {}

  /** What became of a lookup's context in one quota. */
  record Use(boolean applied, boolean unknown) {
    static final Use NONE = new Use(false, false);
  }

  /** Shares as a context has left them. */
  record Moved(int[] shares, Use use) {}

  Moved apply(int[] shares, Map<String, String> context) {
    if (context.isEmpty()) {
      return new Moved(shares, Use.NONE);
    }
    long[] factors = new long[shares.length];
    Arrays.fill(factors, WHOLE);
    int applied = 0;
    for (Table table : tables) {
      String value = context.get(table.name);
      int[] row = value == null ? null : table.rows.get(value);
      if (row != null) {
        combine(factors, row);
        applied++;
      }
    }
    Use use = new Use(applied > 0, applied < context.size());
    return new Moved(use.applied ? multiply(shares, factors) : shares, use);
  }

  private static void combine(long[] factors, int[] row) {
    for (int slot = 0; slot < row.length; slot++) {
      factors[slot] = Math.min(Math.max(factors[slot] * row[slot] / WHOLE, 1), LARGEST_FACTOR);
    }
  }

  /** Shares in proportion to share x factor, which again sum to exactly a whole. */
  private static int[] multiply(int[] shares, long[] factors) {
    long total = 0;
    for (int slot = 0; slot < shares.length; slot++) {
      total += shares[slot] * factors[slot];
    }
    int[] multiplied = new int[shares.length];
    long soFar = 0;
    int lastEdge = 0;
    for (int slot = 0; slot < shares.length; slot++) {
      soFar += shares[slot] * factors[slot];
      int edge = (int) (soFar * WHOLE / total);
      multiplied[slot] = edge - lastEdge;
      lastEdge = edge;
    }
    return multiplied;
  }
}
