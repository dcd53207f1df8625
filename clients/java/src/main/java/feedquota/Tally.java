package feedquota;

import static java.util.stream.Collectors.toUnmodifiableMap;

import feedquota.Stats.Outcome;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;

/** Counts a reader's answers. */
final class Tally {
  private final Map<Outcome, LongAdder> lookups = new ConcurrentHashMap<>();
  private final LongAdder stale = new LongAdder();
  private final LongAdder withContext = new LongAdder();
  private final LongAdder unknownContext = new LongAdder();

  List<Quota> add(List<Quota> quotas) {
    for (Quota quota : quotas) {
      Outcome outcome = new Outcome(quota.source(), quota.reason());
      lookups.computeIfAbsent(outcome, unseen -> new LongAdder()).increment();
      if (quota.stale()) {
        stale.increment();
      }
      if (quota.contextUse().applied()) {
        withContext.increment();
      }
      if (quota.contextUse().unknown()) {
        unknownContext.increment();
      }
    }
    return quotas;
  }

  Stats stats(Optional<Duration> pointerAge, boolean breakerOpen) {
    Map<Outcome, Long> counts =
        lookups.entrySet().stream()
            .collect(toUnmodifiableMap(Map.Entry::getKey, entry -> entry.getValue().sum()));
    return new Stats(
        counts, stale.sum(), pointerAge, breakerOpen, withContext.sum(), unknownContext.sum());
  }
}
