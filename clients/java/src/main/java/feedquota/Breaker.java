package feedquota;

import java.util.concurrent.atomic.AtomicInteger;

/** Says when to stop waiting for a server. */
final class Breaker {
  private static final int FAILURES_TO_OPEN = 3;

  private final AtomicInteger failures = new AtomicInteger();
  private volatile boolean open;
  private long failedAt;

  boolean isOpen() {
    return open;
  }

  void noteAnswer() {
    failures.set(0);
  }

  /**
   * Whether this opened the breaker. Waits that overlap count once: one stall fails every lookup in
   * flight.
   */
  synchronized boolean noteFailure(long askedAt) {
    if (open || (failures.get() > 0 && askedAt - failedAt < 0)) {
      return false;
    }
    failedAt = System.nanoTime();
    open = failures.incrementAndGet() >= FAILURES_TO_OPEN;
    return open;
  }

  synchronized void close() {
    failures.set(0);
    open = false;
  }
}
