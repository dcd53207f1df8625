package feedquota;

import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.IntFunction;

/** Divides one user's page among slots. It is immutable. */
public final class Quota {
  /** Where a quota came from. Whatever is unknown is null. */
  record Origin(
      Source source, Reason reason, boolean stale, String day, String version, String arm) {}

  /** The numbers, in the order of the slots. */
  record Places(List<String> slots, int[] counts, int[] shares, int[] caps, int unfilled) {
    static final Places NONE = new Places(List.of(), new int[0], new int[0], new int[0], 0);
  }

  private final String userId;
  private final Origin origin;
  private final Places places;
  private final Multipliers.Use contextUse;

  /** One with no places to obey. */
  Quota(String userId, Origin origin) {
    this(userId, origin, Places.NONE, Multipliers.Use.NONE);
  }

  Quota(String userId, Origin origin, Places places, Multipliers.Use contextUse) {
    this.userId = userId;
    this.origin = origin;
    this.places = places;
    this.contextUse = contextUse;
  }

  /** The id that was looked up. */
  public String userId() {
    return userId;
  }

  /** Places by slot, in the published order. It is empty when there is no quota to obey. */
  public Map<String, Integer> counts() {
    return bySlot(slot -> places.counts[slot]);
  }

  /** Fractions of the page by slot, before rounding. */
  public Map<String, Double> shares() {
    return bySlot(slot -> (double) places.shares[slot] / Rounding.WHOLE);
  }

  /** What kind of quota this is. */
  public Source source() {
    return origin.source;
  }

  /** Why Redis gave no value, if it gave none. */
  public Optional<Reason> reason() {
    return Optional.ofNullable(origin.reason);
  }

  /** Whether the version is overdue. It is served all the same. */
  public boolean stale() {
    return origin.stale;
  }

  /** The last day of clicks behind the version, as YYYY-MM-DD. */
  public Optional<String> day() {
    return Optional.ofNullable(origin.day);
  }

  /** The version's name. Log it with the page. */
  public Optional<String> version() {
    return Optional.ofNullable(origin.version);
  }

  /** The user's arm. Log it with the page. */
  public Optional<String> arm() {
    return Optional.ofNullable(origin.arm);
  }

  /** Places that the supply and the caps leave empty. */
  public int unfilled() {
    return places.unfilled;
  }

  /**
   * This quota with no more of a slot than is available. The rest goes to the user's next
   * preferences, within the caps.
   *
   * @throws IllegalArgumentException if a supply is negative
   */
  public Quota within(Map<String, Integer> available) {
    Page.requireSupply(available);
    List<String> slots = places.slots;
    if (slots.isEmpty() || available.isEmpty()) {
      return this;
    }
    if (!slots.containsAll(available.keySet())) {
      // Not an error, since a new version may drop a slot that the service still names.
      QuietLog.warn(
          "The supply names {0}, but the slots are {1}", List.copyOf(available.keySet()), slots);
    }
    int[] limits = new int[slots.size()];
    Arrays.setAll(
        limits,
        slot ->
            Math.min(places.caps[slot], available.getOrDefault(slots.get(slot), Page.MAX_COUNT)));
    int[] fitted = Rounding.fitSupply(places.counts, places.shares, limits);
    int unfilled = places.unfilled + (int) (Rounding.sum(places.counts) - Rounding.sum(fitted));
    Places limited = new Places(slots, fitted, places.shares, limits, unfilled);
    return new Quota(userId, origin, limited, contextUse);
  }

  Multipliers.Use contextUse() {
    return contextUse;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Quota quota && facts().equals(quota.facts());
  }

  @Override
  public int hashCode() {
    return facts().hashCode();
  }

  @Override
  public String toString() {
    return "Quota[userId=%s, counts=%s, unfilled=%d, %s]"
        .formatted(userId, counts(), unfilled(), origin);
  }

  private List<Object> facts() {
    return List.of(userId, origin, counts(), shares(), unfilled());
  }

  private <T> Map<String, T> bySlot(IntFunction<T> valueOf) {
    Map<String, T> values = new LinkedHashMap<>();
    for (int slot = 0; slot < places.slots.size(); slot++) {
      values.put(places.slots.get(slot), valueOf.apply(slot));
    }
    return Collections.unmodifiableMap(values);
  }
}
