package feedquota;

import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;

/** The last pointer that the reader could use. */
final class PointerCache {
  private static final long CACHE_NANOS = Duration.ofSeconds(2).toNanos();

  private final String namespace;
  private final List<String> defaultSlots;
  private final Request request;
  private byte[] stored;
  private volatile Version version;
  private volatile long answeredAt = System.nanoTime() - CACHE_NANOS;
  private volatile long confirmedAt;

  PointerCache(String namespace, List<String> defaultSlots) {
    this.namespace = namespace;
    this.defaultSlots = defaultSlots;
    this.request = new Request(Keys.pointer(namespace), null);
  }

  Request request() {
    return request;
  }

  /** Null until Redis has given one. */
  Version version() {
    return version;
  }

  boolean isDue() {
    return System.nanoTime() - answeredAt >= CACHE_NANOS;
  }

  Optional<Duration> age() {
    return Optional.ofNullable(version)
        .map(seen -> Duration.ofNanos(System.nanoTime() - confirmedAt));
  }

  /** Whether Redis answered. */
  boolean accept(Reply reply, long askedAt) {
    if (reply.failure() != null && !reply.isWrongType()) {
      QuietLog.warn("Cannot read the pointer: {0}", reply.failure());
      return false;
    }
    take(reply.isWrongType() ? new byte[0] : reply.values().get(0), askedAt);
    return true;
  }

  private synchronized void take(byte[] answer, long askedAt) {
    if (askedAt - answeredAt < 0) {
      return; // the answer to a later question has overtaken it
    }
    answeredAt = askedAt;
    if (answer == null) {
      QuietLog.warn("Nothing is live in the namespace {0} of this database", namespace);
      return;
    }
    try {
      Version latest = Arrays.equals(answer, stored) ? version : parse(answer);
      stored = answer;
      confirmedAt = askedAt;
      version = latest;
    } catch (IllegalArgumentException unusable) {
      QuietLog.warn("Ignoring the pointer of {0}: {1}", namespace, unusable.getMessage());
    }
  }

  private Version parse(byte[] answer) {
    Version parsed = PointerParser.parse(answer, namespace);
    List<String> slots = parsed.slots();
    List<String> unknown = defaultSlots.stream().filter(slot -> !slots.contains(slot)).toList();
    if (!unknown.isEmpty()) {
      // Now, or the mistake would show only once Redis is away when a reader starts.
      QuietLog.warn("The default names {0}, but the slots are {1}", unknown, slots);
    }
    return parsed;
  }
}
