package feedquota;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.lettuce.core.RedisException;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.cluster.SlotHash;
import io.lettuce.core.cluster.api.StatefulRedisClusterConnection;
import io.lettuce.core.cluster.models.partitions.RedisClusterNode;
import io.lettuce.core.protocol.AsyncCommand;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;

/**
 * Ends each wait by a deadline, whatever the connection's own timeouts are, and keeps one server's
 * failure from costing the commands of another.
 */
final class Router {
  private static final Executor AFTER_A_PAUSE =
      CompletableFuture.delayedExecutor(250, MILLISECONDS, Runnable::run);
  private static final CompletableFuture<List<byte[]>> NOT_SENT =
      CompletableFuture.failedFuture(new RedisException("the server's breaker is open"));

  private record Call(Request request, String server, CompletableFuture<List<byte[]>> command) {}

  private final StatefulConnection<byte[], byte[]> connection;
  private final long patience;
  private final Map<String, Breaker> breakers = new ConcurrentHashMap<>();
  private volatile boolean closed;

  @SuppressWarnings("unchecked") // each command brings its own codec
  Router(StatefulConnection<?, ?> connection, long patience) {
    this.connection = (StatefulConnection<byte[], byte[]>) connection;
    this.patience = patience;
  }

  /** The replies, in the order of the requests. The future never fails. */
  CompletableFuture<List<Reply>> run(List<Request> requests, long deadline, Waiting waiting) {
    long askedAt = System.nanoTime();
    List<Call> calls = new ArrayList<>(requests.size());
    CompletableFuture<?>[] commands = new CompletableFuture<?>[requests.size()];
    for (Request request : requests) {
      String server = serverOf(request);
      Call call = new Call(request, server, breakerOf(server).isOpen() ? NOT_SENT : send(request));
      commands[calls.size()] = call.command;
      calls.add(call);
    }
    CompletableFuture<?> answers =
        commands.length == 1 ? commands[0] : CompletableFuture.allOf(commands);
    return waiting.until(answers, deadline).thenApply(over -> collect(calls, askedAt));
  }

  boolean breakerIsOpen() {
    return breakers.values().stream().anyMatch(Breaker::isOpen);
  }

  void close() {
    closed = true;
  }

  private List<Reply> collect(List<Call> calls, long askedAt) {
    List<Reply> replies = new ArrayList<>(calls.size());
    for (Call call : calls) {
      Reply reply = Reply.of(call.command);
      replies.add(reply);
      if (reply.isFromRedis()) {
        breakerOf(call.server).noteAnswer();
      } else if (call.command != NOT_SENT) {
        withdraw(call.command);
        noteFailure(call, reply.failure(), askedAt);
      }
    }
    return replies;
  }

  private void noteFailure(Call call, Throwable cause, long askedAt) {
    // A caller's interruption says nothing about the server.
    if (!Thread.currentThread().isInterrupted() && breakerOf(call.server).noteFailure(askedAt)) {
      QuietLog.warn(
          "Redis {0} is not answering: {1}", call.server.isEmpty() ? "server" : call.server, cause);
      probe(call);
    }
  }

  /** Closes the breaker once a failed request is answered in time, or goes to another server. */
  private void probe(Call failed) {
    Breaker breaker = breakerOf(failed.server);
    if (closed || !serverOf(failed.request).equals(failed.server)) {
      breaker.close();
      return;
    }
    CompletableFuture<List<byte[]>> command = send(failed.request);
    Waiting.ASYNC
        .until(command, System.nanoTime() + patience)
        .thenRun(
            () -> {
              if (Reply.of(command).isFromRedis()) {
                breaker.close();
              } else {
                withdraw(command);
                AFTER_A_PAUSE.execute(() -> probe(failed));
              }
            });
  }

  private CompletableFuture<List<byte[]>> send(Request request) {
    AsyncCommand<byte[], byte[], List<byte[]>> command = request.command();
    try {
      connection.dispatch(command);
    } catch (RuntimeException refusal) {
      command.completeExceptionally(refusal);
    }
    return command;
  }

  /** Otherwise Lettuce would keep it, and send it once it has connected again. */
  private static void withdraw(CompletableFuture<List<byte[]>> command) {
    command.cancel(false);
  }

  /** Empty except on a Cluster. */
  private String serverOf(Request request) {
    if (connection instanceof StatefulRedisClusterConnection<?, ?> cluster) {
      RedisClusterNode primary =
          cluster.getPartitions().getMasterBySlot(SlotHash.getSlot(request.key()));
      return primary == null ? "" : primary.getUri().getHost() + ":" + primary.getUri().getPort();
    }
    return "";
  }

  private Breaker breakerOf(String server) {
    return breakers.computeIfAbsent(server, unseen -> new Breaker());
  }
}
