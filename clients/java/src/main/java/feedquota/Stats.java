package feedquota;

import java.time.Duration;
import java.util.Map;
import java.util.Optional;

/**
 * What a reader has answered since it was built. Each user of a batch counts.
 *
 * @param lookups the answers of each kind
 * @param stale the answers from an overdue version, or from none
 * @param pointerAge the time since Redis last gave a pointer that the reader could use
 * @param breakerOpen whether the reader has stopped waiting for any server
 * @param withContext the quotas to which some of the context applied
 * @param unknownContext the quotas for which some of it had no multipliers
 */
public record Stats(
    Map<Outcome, Long> lookups,
    long stale,
    Optional<Duration> pointerAge,
    boolean breakerOpen,
    long withContext,
    long unknownContext) {

  /** Of a reader that was given no context. */
  public Stats(
      Map<Outcome, Long> lookups, long stale, Optional<Duration> pointerAge, boolean breakerOpen) {
    this(lookups, stale, pointerAge, breakerOpen, 0, 0);
  }

  /** A kind of answer. */
  public record Outcome(Source source, Optional<Reason> reason) {}
}
