package feedquota;

import java.util.List;

/** One arm of a version. Its fallback is empty if it has no quota. Its salt may be null. */
record Arm(
    String name,
    List<Range> points,
    Bounds rules,
    boolean sampled,
    Integer salt,
    int[] fallback,
    Context context) {
  /** Points from {@code start} up to but not including {@code end}. */
  record Range(int start, int end) {}

  /** The multipliers for the arm's users, and those for its fallback. */
  record Context(Multipliers users, Multipliers fallback) {
    static final Context NONE = new Context(Multipliers.NONE, Multipliers.NONE);
  }

  boolean has(int point) {
    return points.stream().anyMatch(range -> range.start <= point && point < range.end);
  }

  /** By the request's draw or, with a null request, the day's. Closest where there is neither. */
  int[] round(int[] shares, int count, String userId, String requestId) {
    if (!sampled || (requestId == null && salt == null)) {
      return rules.resized(count).closest(shares);
    }
    int draw = requestId == null ? Keys.dailyDraw(userId, salt) : Keys.pointOf(userId, requestId);
    return Rounding.sample(rules.project(shares, count), draw);
  }

  /** Whether the publisher could have stored these for one of the arm's users. */
  boolean allows(int[] counts, int[] shares) {
    if (counts.length != fallback.length || shares.length != fallback.length) {
      return false;
    }
    return fallback.length == 0 || (rules.admit(counts) && Rounding.sum(shares) == Rounding.WHOLE);
  }
}
