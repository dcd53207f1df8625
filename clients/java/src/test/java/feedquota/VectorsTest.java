package feedquota;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/** The worked cases that all clients share. */
class VectorsTest {
  private static final ObjectMapper JSON = new ObjectMapper();

  private final JsonNode vectors;

  VectorsTest() throws IOException {
    vectors = JSON.readTree(new File("../vectors.json"));
  }

  @TestFactory
  Stream<DynamicTest> bucketsPointsAndDraws() {
    return each(
        "hashes",
        one -> {
          String user = one.get("user_id").asText();
          long bucket = Keys.bucketOf(user.getBytes(UTF_8), one.get("buckets").asLong());
          assertEquals(one.get("bucket").asLong(), bucket);
          assertEquals(
              one.get("point").asInt(), Keys.pointOf(one.get("experiment").asText(), user));
          assertEquals(one.get("draw").asInt(), Keys.pointOf(user, one.get("request_id").asText()));
          int salt = one.get("salt").asInt();
          assertEquals(one.get("daily_draw").asInt(), Keys.dailyDraw(user, salt));
        });
  }

  @TestFactory
  Stream<DynamicTest> bothRoundings() {
    return each(
        "rounding",
        one -> {
          Bounds rules =
              new Bounds(one.get("page_size").asInt(), ints(one, "floors"), ints(one, "caps"));
          int count = one.get("count").asInt();
          int[] shares = ints(one, "shares");
          assertArrayEquals(ints(one, "closest"), rules.resized(count).closest(shares));
          assertArrayEquals(ints(one, "amounts"), rules.project(shares, count));
          int[][] sampled = JSON.convertValue(one.get("sampled"), int[][].class);
          for (int place = 0; place < sampled.length; place++) {
            int draw = ints(one, "draws")[place];
            assertArrayEquals(sampled[place], Rounding.sample(ints(one, "amounts"), draw));
          }
        });
  }

  @TestFactory
  Stream<DynamicTest> shortSupply() {
    return each(
        "supply",
        one ->
            assertArrayEquals(
                ints(one, "served"),
                Rounding.fitSupply(ints(one, "counts"), ints(one, "shares"), ints(one, "limits"))));
  }

  @TestFactory
  Stream<DynamicTest> defaultShares() {
    return each(
        "defaults",
        one -> {
          double[] weights = JSON.convertValue(one.get("weights"), double[].class);
          assertArrayEquals(ints(one, "shares"), Rounding.quantise(weights));
        });
  }

  @TestFactory
  Stream<DynamicTest> whichPointersAreUsable() {
    return each(
        "pointers",
        one -> {
          byte[] text = one.get("text").asText().getBytes(UTF_8);
          if (one.get("usable").asBoolean()) {
            assertNotNull(PointerParser.parse(text, "feedquota"));
          } else {
            assertThrows(
                IllegalArgumentException.class, () -> PointerParser.parse(text, "feedquota"));
          }
        });
  }

  @TestFactory
  Stream<DynamicTest> sharesInContext() {
    return each(
        "contexts",
        one -> {
          int[] shares = ints(one, "shares");
          Supplier<Arm.Context> parse =
              () -> PointerParser.context(one.get("context"), shares.length);
          if (one.get("usable").asBoolean()) {
            var moved = parse.get().users().apply(shares, Driver.contextOf(one.get("given")));
            assertArrayEquals(ints(one, "multiplied"), moved.shares());
          } else {
            assertThrows(IllegalArgumentException.class, parse::get);
          }
        });
  }

  @TestFactory
  Stream<DynamicTest> fromValueToQuota() {
    Version live = PointerParser.parse(vectors.get("pointer").toString().getBytes(UTF_8), "");
    return each(
        "lookups",
        one -> {
          Found found =
              one.hasNonNull("value")
                  ? new Found(one.get("value").asText().getBytes(UTF_8), null)
                  : Found.nothing(Reason.UNKNOWN_USER);
          Quota quota = live.quota(one.get("user_id").asText(), found, Driver.pageOf(one));
          assertEquals(one.get("counts"), JSON.valueToTree(quota.counts().values()));
          JsonNode shown = JSON.valueToTree(Driver.show(quota));
          for (String name : new String[] {"source", "reason", "arm", "unfilled"}) {
            assertEquals(one.get(name), shown.get(name), name);
          }
        });
  }

  private Stream<DynamicTest> each(String section, Consumer<JsonNode> check) {
    return DynamicTest.stream(vectors.get(section).elements(), JsonNode::toString, check::accept);
  }

  private static int[] ints(JsonNode one, String name) {
    return JSON.convertValue(one.get(name), int[].class);
  }
}
