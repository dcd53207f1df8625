package feedquota;

import java.lang.System.Logger;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;

/** Warns from the request path, where one fault would otherwise be logged for each request. */
final class QuietLog {
  private static final long QUIET_NANOS = TimeUnit.SECONDS.toNanos(30);
  private static final Map<String, Long> LOGGED_AT = new ConcurrentHashMap<>();

  private QuietLog() {}

  static void warn(String message, Object... arguments) {
    long now = System.nanoTime();
    Long last = LOGGED_AT.putIfAbsent(message, now);
    if (last == null || (now - last >= QUIET_NANOS && LOGGED_AT.replace(message, last, now))) {
      // A first line can take as long as a whole deadline, while the logger's classes load.
      CompletableFuture.runAsync(
          () -> System.getLogger("feedquota").log(Logger.Level.WARNING, message, arguments));
    }
  }
}
