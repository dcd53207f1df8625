package feedquota;

import io.lettuce.core.RedisCommandExecutionException;
import io.lettuce.core.RedisLoadingException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;

/** What became of a request: its values, or else a failure. */
record Reply(List<byte[]> values, Throwable failure) {
  static final Reply LATE = new Reply(null, new TimeoutException("no answer within the deadline"));

  /** As the command stands now. */
  static Reply of(CompletableFuture<List<byte[]>> command) {
    return command.handle(Reply::new).getNow(LATE);
  }

  /** Tells an answer, which may be an error, from a failure to get one. */
  boolean isFromRedis() {
    return failure == null
        || (failure instanceof RedisCommandExecutionException
            && !(failure instanceof RedisLoadingException));
  }

  boolean isWrongType() {
    return failure != null && String.valueOf(failure.getMessage()).startsWith("WRONGTYPE");
  }
}
