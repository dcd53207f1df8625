package feedquota;

import java.util.List;

/** One arm of a version. Its fallback is empty if it has no quota. */
record Arm(String name, List<Range> points, Bounds rules, boolean sampled, int[] fallback) {
  /** Points from {@code start} up to but not including {@code end}. */
  record Range(int start, int end) {}

  boolean has(int point) {
    return points.stream().anyMatch(range -> range.start <= point && point < range.end);
  }

  /** Whether the publisher could have stored these for one of the arm's users. */
  boolean allows(int[] counts, int[] shares) {
    if (counts.length != fallback.length || shares.length != fallback.length) {
      return false;
    }
    return fallback.length == 0 || (rules.admit(counts) && Rounding.sum(shares) == Rounding.WHOLE);
  }
}
