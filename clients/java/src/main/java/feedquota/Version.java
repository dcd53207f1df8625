package feedquota;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import feedquota.Quota.Origin;
import feedquota.Quota.Places;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** The pointer as a reader has it, and how a quota follows from it and a user's value. */
record Version(
    String id,
    String day,
    long staleAt,
    String experiment,
    String prefix,
    long buckets,
    List<String> slots,
    List<Arm> arms) {

  private static final int MOST_DIGITS = 5;

  /** A user's arm, their counts if those are stored, and their shares. */
  private record Entry(Arm arm, int[] counts, int[] shares) {}

  /** The caller's shares as a version with no users and no rules. */
  static Version ofDefault(Map<String, Double> shares, int pageSize) {
    double[] weights = shares.values().stream().mapToDouble(Double::doubleValue).toArray();
    double total = Arrays.stream(weights).sum();
    if (!(total > 0 && Double.isFinite(total)) || Arrays.stream(weights).anyMatch(w -> w < 0)) {
      throw new IllegalArgumentException("default shares must be 0 or more, and not all 0");
    }
    int[] caps = new int[weights.length];
    Arrays.fill(caps, pageSize);
    Bounds rules = new Bounds(pageSize, new int[weights.length], caps);
    int[] fallback = Rounding.quantise(weights);
    Arm arm = new Arm(null, List.of(), rules, false, null, fallback, Arm.Context.NONE);
    return new Version(null, null, 0, "", "", 1, List.copyOf(shares.keySet()), List.of(arm));
  }

  byte[] keyOf(byte[] userId) {
    return (prefix + Keys.bucketOf(userId, buckets)).getBytes(UTF_8);
  }

  Quota quota(String userId, Found found, Page page) {
    Entry stored = found.value() == null ? null : decode(found.value());
    Reason reason = stored == null && found.reason() == null ? Reason.BAD_VALUE : found.reason();
    Entry entry = stored == null ? fallback(userId) : stored;
    Arm arm = entry.arm;
    boolean stale = System.currentTimeMillis() / 1000 >= staleAt;
    if (entry.shares.length == 0) {
      Origin origin = new Origin(Source.CONTROL, reason, stale, day, id, arm.name());
      return new Quota(userId, origin);
    }

    Bounds bounds = arm.rules().resized(page.countOr(arm.rules().count()));
    Multipliers multipliers = stored == null ? arm.context().fallback() : arm.context().users();
    Multipliers.Moved moved = multipliers.apply(entry.shares, page.context());
    int[] counts = moved.use().applied() ? null : entry.counts;
    boolean hasOwnDraw = arm.sampled() && page.requestId() != null;
    if (counts == null || bounds.count() != arm.rules().count() || hasOwnDraw) {
      counts = arm.round(moved.shares(), bounds.count(), userId, page.requestId());
    }
    Source source = stored == null ? Source.FALLBACK : Source.MODEL;
    Origin origin = new Origin(source, reason, stale, day, id, arm.name());
    Places places = new Places(slots, counts, moved.shares(), bounds.high(), 0);
    return new Quota(userId, origin, places, moved.use()).within(page.available());
  }

  /** Null for a damaged value. */
  private Entry decode(byte[] value) {
    String[] parts = new String(value, ISO_8859_1).split("\\|", 4);
    if (parts.length < 3) {
      return null;
    }
    int[] number = numbers(parts[0]);
    int[] counts = numbers(parts[1]);
    int[] shares = numbers(parts[2]);
    if (number == null || counts == null || shares == null) {
      return null;
    }
    if (number.length != 1 || number[0] >= arms.size()) {
      return null;
    }
    Arm arm = arms.get(number[0]);
    return arm.allows(counts, shares) ? new Entry(arm, counts, shares) : null;
  }

  /** A user without a value stays in the arm that the publisher would give them. */
  private Entry fallback(String userId) {
    Arm arm = arms.get(0);
    if (!experiment.isEmpty()) {
      int point = Keys.pointOf(experiment, userId);
      arm = arms.stream().filter(one -> one.has(point)).findFirst().orElseThrow();
    }
    return new Entry(arm, null, arm.fallback());
  }

  /** Null unless the text is numbers with commas between them, or empty. */
  private static int[] numbers(String text) {
    String[] items = text.isEmpty() ? new String[0] : text.split(",", -1);
    int[] numbers = new int[items.length];
    for (int place = 0; place < items.length; place++) {
      if (!isNumber(items[place])) {
        return null;
      }
      numbers[place] = Integer.parseInt(items[place]);
    }
    return numbers;
  }

  private static boolean isNumber(String text) {
    for (int place = 0; place < text.length(); place++) {
      if (text.charAt(place) < '0' || text.charAt(place) > '9') {
        return false;
      }
    }
    return !text.isEmpty() && text.length() <= MOST_DIGITS;
  }
}
