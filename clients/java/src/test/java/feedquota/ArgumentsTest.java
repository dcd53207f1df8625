package feedquota;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** What Redis does to a reader is in the fault suite. This is what is particular to Java. */
class ArgumentsTest {
  @Test
  void badArgumentsAreRefused() {
    List<Executable> mistakes =
        List.of(
            () -> Page.of(-1),
            () -> Page.of(Page.MAX_COUNT + 1),
            () -> Page.of(10).withAvailable(Map.of("video", -1)),
            () -> Version.ofDefault(Map.of("video", 0.0), 10),
            () -> Version.ofDefault(Map.of("video", Double.NaN), 10),
            () -> Version.ofDefault(Map.of("video", 2.0, "post", -1.0), 10));
    mistakes.forEach(mistake -> assertThrows(IllegalArgumentException.class, mistake));
  }

  @Test
  void quotasAreValuesThatCannotBeChanged() {
    Version version = Version.ofDefault(Map.of("video", 1.0), 10);
    Found nothing = Found.nothing(Reason.NOT_PUBLISHED);
    Quota quota = version.quota("u", nothing, Page.ofPublishedSize());
    assertThrows(UnsupportedOperationException.class, () -> quota.counts().clear());
    assertNotEquals(quota, quota.within(Map.of("video", 1)));
    assertEquals(version.quota("u", nothing, Page.of(10)), quota);
  }
}
