package feedquota;

import java.util.HashMap;
import java.util.Map;
import java.util.Objects;

/** The page that a lookup is for. It is immutable. */
public final class Page {
  /** The most places on a page. */
  public static final int MAX_COUNT = 10_000;

  private static final Page PUBLISHED_SIZE = new Page(null, null, Map.of(), Map.of());

  private final Integer count;
  private final String requestId;
  private final Map<String, Integer> available;
  private final Map<String, String> context;

  private Page(
      Integer count,
      String requestId,
      Map<String, Integer> available,
      Map<String, String> context) {
    this.count = count;
    this.requestId = requestId;
    this.available = available;
    this.context = context;
  }

  /** A page of the size that the pipeline published. */
  public static Page ofPublishedSize() {
    return PUBLISHED_SIZE;
  }

  /** A page of {@code count} places, from 0 to {@link #MAX_COUNT}. */
  public static Page of(int count) {
    if (count < 0 || count > MAX_COUNT) {
      throw new IllegalArgumentException("count must be from 0 to 10,000, not " + count);
    }
    return new Page(count, null, Map.of(), Map.of());
  }

  /** Gives the page a draw of its own under sampled rounding, in place of the day's. */
  public Page withRequestId(String id) {
    return new Page(count, Objects.requireNonNull(id, "id"), available, context);
  }

  /** Limits the slots in short supply, as {@link Quota#within} does. */
  public Page withAvailable(Map<String, Integer> supply) {
    requireSupply(supply);
    return new Page(count, requestId, Map.copyOf(supply), context);
  }

  /**
   * Gives what you know of the request by name, such as its surface. A null value is skipped, and
   * what is unknown is ignored.
   */
  public Page withContext(Map<String, String> values) {
    Map<String, String> given = new HashMap<>(values);
    given.values().removeIf(Objects::isNull);
    return new Page(count, requestId, available, given);
  }

  static void requireSupply(Map<String, Integer> available) {
    for (int supply : available.values()) {
      if (supply < 0) {
        throw new IllegalArgumentException("available must map slots to counts of 0 or more");
      }
    }
  }

  int countOr(int publishedSize) {
    return count == null ? publishedSize : count;
  }

  /** Null if there is none. */
  String requestId() {
    return requestId;
  }

  Map<String, Integer> available() {
    return available;
  }

  Map<String, String> context() {
    return context;
  }
}
