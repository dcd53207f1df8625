package feedquota;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.logging.Logger;
import org.junit.jupiter.api.Test;

/** What a reader says of a pointer that it takes. */
class PointerCacheTest {
  @Test
  void defaultSlotsThatTheLiveVersionLacksAreLogged() throws Exception {
    String live =
        new ObjectMapper().readTree(new File("../vectors.json")).get("pointer").toString();
    CompletableFuture<Object> named = new CompletableFuture<>();
    Logger logger = Logger.getLogger("feedquota");
    logger.setFilter(
        line -> {
          if (line.getMessage().startsWith("The default names")) {
            named.complete(line.getParameters()[0]);
          }
          return false;
        });
    try {
      PointerCache cache = new PointerCache("feedquota", List.of("article", "vidoe"));
      cache.accept(new Reply(List.of(live.getBytes(UTF_8)), null), System.nanoTime());
      assertEquals("v1", cache.version().id());
      assertEquals(List.of("vidoe"), named.get(30, TimeUnit.SECONDS));
    } finally {
      logger.setFilter(null);
    }
  }
}
