package feedquota;

import static feedquota.Rounding.WHOLE;
import static feedquota.Rounding.sum;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;

/** Reads the pointer's JSON, and refuses one from which some lookup could not be answered. */
final class PointerParser {
  private static final ObjectMapper JSON =
      new ObjectMapper().enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS);

  private PointerParser() {}

  static Version parse(byte[] stored, String namespace) {
    JsonNode pointer;
    try {
      pointer = JSON.readTree(stored);
    } catch (IOException error) {
      throw new IllegalArgumentException("it is not JSON", error);
    }
    JsonNode format = pointer.path("format");
    require(
        format.isInt() && format.intValue() == Keys.FORMAT,
        "its format is not " + Keys.FORMAT + "; upgrade this reader");

    List<String> slots = list(pointer.path("slots"), PointerParser::text);
    require(!slots.isEmpty(), "it has no slots");
    require(Set.copyOf(slots).size() == slots.size(), "a slot is repeated");
    List<Arm> arms = list(pointer.path("arms"), arm -> arm(arm, slots.size()));
    String experiment = pointer.hasNonNull("experiment") ? text(pointer.get("experiment")) : "";
    require(
        !arms.isEmpty() && (experiment.isEmpty() || coverEveryPoint(arms)),
        "it leaves users without an arm");

    return new Version(
        text(pointer.path("version")),
        text(pointer.path("day")),
        number(pointer.path("stale_at"), Long.MIN_VALUE, Long.MAX_VALUE),
        experiment,
        namespace + ":" + text(pointer.path("copy")) + ":",
        number(pointer.path("buckets"), 1, Long.MAX_VALUE),
        slots,
        arms);
  }

  private static Arm arm(JsonNode stored, int slots) {
    int pageSize = (int) number(stored.path("page_size"), 1, Page.MAX_COUNT);
    int[] floors = wholeNumbers(stored.path("floors"), slots);
    int[] caps = wholeNumbers(stored.path("caps"), slots);
    Arrays.setAll(caps, slot -> Math.min(caps[slot], pageSize));
    for (int slot = 0; slot < slots; slot++) {
      require(floors[slot] <= caps[slot], "an arm has a floor above its cap");
    }
    require(sum(floors) <= pageSize && pageSize <= sum(caps), "no page can obey an arm's rules");

    JsonNode shares = stored.path("fallback");
    int[] fallback = wholeNumbers(shares, shares.isEmpty() ? 0 : slots);
    require(fallback.length == 0 || sum(fallback) == WHOLE, "an arm's fallback is not a whole");
    Integer salt =
        stored.hasNonNull("salt") ? (int) number(stored.get("salt"), 0, Keys.POINTS - 1) : null;
    return new Arm(
        text(stored.path("name")),
        list(stored.path("points"), PointerParser::range),
        new Bounds(pageSize, floors, caps),
        text(stored.path("rounding")).equals("sampled"),
        salt,
        fallback,
        contextOrNone(stored, slots));
  }

  private static Arm.Context contextOrNone(JsonNode arm, int slots) {
    try {
      return context(arm.path("context"), slots);
    } catch (IllegalArgumentException damaged) {
      String name = arm.path("name").asText();
      QuietLog.warn("Ignoring the context of the arm {0}: {1}", name, damaged.getMessage());
      return Arm.Context.NONE;
    }
  }

  static Arm.Context context(JsonNode stored, int slots) {
    if (stored.isMissingNode() || stored.isNull()) {
      return Arm.Context.NONE;
    }
    List<String> names = list(stored, entry -> text(entry.path("name")));
    require(Set.copyOf(names).size() == names.size(), "a name is repeated");
    return new Arm.Context(
        new Multipliers(list(stored, entry -> table(entry, "users", slots))),
        new Multipliers(list(stored, entry -> table(entry, "fallback", slots))));
  }

  private static Multipliers.Table table(JsonNode entry, String key, int slots) {
    require(entry.path(key).isObject(), "a table is missing");
    Map<String, int[]> rows = new HashMap<>();
    for (Map.Entry<String, JsonNode> row : entry.get(key).properties()) {
      rows.put(row.getKey(), numbers(row.getValue(), slots, 1, Multipliers.LARGEST));
    }
    return new Multipliers.Table(entry.get("name").textValue(), rows);
  }

  private static Arm.Range range(JsonNode stored) {
    int[] ends = wholeNumbers(stored, 2);
    return new Arm.Range(ends[0], ends[1]);
  }

  private static boolean coverEveryPoint(List<Arm> arms) {
    List<Arm.Range> ranges =
        arms.stream()
            .flatMap(arm -> arm.points().stream())
            .sorted(Comparator.comparingInt(Arm.Range::start))
            .toList();
    int covered = 0;
    for (Arm.Range range : ranges) {
      if (range.start() <= covered) {
        covered = Math.max(covered, range.end());
      }
    }
    return covered >= Keys.POINTS;
  }

  private static int[] wholeNumbers(JsonNode stored, int length) {
    return numbers(stored, length, 0, WHOLE);
  }

  private static int[] numbers(JsonNode stored, int length, int least, int most) {
    List<Long> numbers = list(stored, item -> number(item, least, most));
    require(numbers.size() == length, "an arm has a list of the wrong length");
    return numbers.stream().mapToInt(Long::intValue).toArray();
  }

  private static <T> List<T> list(JsonNode stored, Function<JsonNode, T> parse) {
    require(stored.isArray(), "a list is missing");
    List<T> items = new ArrayList<>();
    stored.forEach(item -> items.add(parse.apply(item)));
    return List.copyOf(items);
  }

  private static String text(JsonNode stored) {
    require(stored.isTextual(), "a name is missing or is not text");
    return stored.textValue();
  }

  private static long number(JsonNode stored, long least, long most) {
    require(stored.isIntegralNumber() && stored.canConvertToLong(), "a whole number is missing");
    long number = stored.longValue();
    require(least <= number && number <= most, "a number is out of range");
    return number;
  }

  private static void require(boolean holds, String otherwise) {
    if (!holds) {
      throw new IllegalArgumentException(otherwise);
    }
  }
}
