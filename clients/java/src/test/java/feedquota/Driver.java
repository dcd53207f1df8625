package feedquota;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.api.StatefulRedisConnection;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;

/** Lets the fault suite and the benchmark use the reader. See clients/suite/drivers.py. */
record Driver(StatefulConnection<String, String> connection, QuotaReader reader, boolean blocking) {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final Executor CALLBACKS = new ForkJoinPool(2);

  public static void main(String[] arguments) throws IOException {
    BufferedReader orders = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    JsonNode target = JSON.readTree(orders.readLine());
    StatefulConnection<String, String> connection = Connections.to(target);
    QuotaReader reader =
        QuotaReader.builder(connection)
            .deadline(duration(target.get("deadline")))
            .defaultShare("video", 3)
            .defaultShare("article", 1)
            .defaultPageSize(8)
            .build();
    Driver driver = new Driver(connection, reader, arguments[0].equals("blocking"));
    answer("ready");
    for (String line = orders.readLine(); line != null; line = orders.readLine()) {
      answer(driver.carryOut(JSON.readTree(line)));
    }
  }

  static Page pageOf(JsonNode order) {
    Page page =
        order.hasNonNull("count") ? Page.of(order.get("count").asInt()) : Page.ofPublishedSize();
    if (order.hasNonNull("request_id")) {
      page = page.withRequestId(order.get("request_id").asText());
    }
    if (order.hasNonNull("context")) {
      page = page.withContext(contextOf(order.get("context")));
    }
    return page.withAvailable(JSON.convertValue(order.get("available"), new TypeReference<>() {}));
  }

  static Map<String, String> contextOf(JsonNode given) {
    return JSON.convertValue(given, new TypeReference<>() {});
  }

  static Map<String, Object> show(Quota quota) {
    Map<String, Object> shown = new HashMap<>();
    shown.put("user_id", quota.userId());
    shown.put("counts", quota.counts());
    shown.put("shares", quota.shares());
    shown.put("source", name(quota.source()));
    shown.put("reason", quota.reason().map(Driver::name).orElse(null));
    shown.put("stale", quota.stale());
    shown.put("day", quota.day().orElse(null));
    shown.put("version", quota.version().orElse(null));
    shown.put("arm", quota.arm().orElse(null));
    shown.put("unfilled", quota.unfilled());
    return shown;
  }

  private Object carryOut(JsonNode order) {
    List<String> users = JSON.convertValue(order.get("users"), new TypeReference<>() {});
    List<List<String>> batches = JSON.convertValue(order.get("batches"), new TypeReference<>() {});
    return switch (order.get("do").asText()) {
      case "get" -> lookUp(users, pageOf(order)).join().stream().map(Driver::show).toList();
      case "time" -> timeEach(batches, order.get("keys"), order.get("contexts"));
      case "crowd" -> crowd(batches, order.get("workers").asInt(), duration(order.get("seconds")));
      default -> stats();
    };
  }

  private CompletableFuture<List<Quota>> lookUp(List<String> users, Page page) {
    return blocking
        ? CompletableFuture.completedFuture(reader.getMany(users, page))
        : reader.getManyAsync(users, page);
  }

  private Map<String, Object> stats() {
    Stats stats = reader.stats();
    Map<String, Long> lookups = new HashMap<>();
    stats
        .lookups()
        .forEach(
            (kind, count) -> {
              String reason = kind.reason().map(why -> " " + name(why)).orElse("");
              lookups.put(name(kind.source()) + reason, count);
            });
    Map<String, Object> shown =
        new HashMap<>(
            Map.of("lookups", lookups, "stale", stats.stale(), "open", stats.breakerOpen()));
    shown.put("pointer_age", stats.pointerAge().map(age -> age.toNanos() / 1e9).orElse(null));
    shown.put("with_context", stats.withContext());
    shown.put("unknown_context", stats.unknownContext());
    return shown;
  }

  private double[] timeEach(List<List<String>> batches, JsonNode keys, JsonNode contexts) {
    double[] seconds = new double[batches.size()];
    for (int place = 0; place < seconds.length; place++) {
      Map<String, String> context = contexts.isNull() ? null : contextOf(contexts.get(place));
      long started = System.nanoTime();
      if (context != null) {
        lookUp(batches.get(place), Page.ofPublishedSize().withContext(context)).join();
      } else if (keys.isNull()) {
        lookUp(batches.get(place), Page.ofPublishedSize()).join();
      } else {
        bareLookUp(keys.get(place).asText(), batches.get(place).get(0));
      }
      seconds[place] = (System.nanoTime() - started) / 1e9;
    }
    return seconds;
  }

  private void bareLookUp(String key, String user) {
    var server = (StatefulRedisConnection<String, String>) connection;
    if (blocking) {
      server.sync().hmget(key, user, "");
    } else {
      server.async().hmget(key, user, "").toCompletableFuture().join();
    }
  }

  /** A thread for each worker, or else a chain of futures for each. */
  private Map<String, Integer> crowd(List<List<String>> batches, int workers, Duration length) {
    Map<String, Integer> seen = new ConcurrentHashMap<>();
    long until = System.nanoTime() + length.toNanos();
    AtomicInteger turn = new AtomicInteger();
    class Worker {
      CompletableFuture<Integer> once() {
        List<String> users = batches.get(turn.getAndIncrement() % batches.size());
        return lookUp(users, Page.ofPublishedSize())
            .thenApply(quotas -> seen.merge(summarise(quotas), 1, Integer::sum));
      }

      void loop() {
        while (System.nanoTime() - until < 0) {
          once().join();
        }
      }

      void chain(CompletableFuture<Void> ended) {
        if (System.nanoTime() - until < 0) {
          once().thenRunAsync(() -> chain(ended), CALLBACKS);
        } else {
          ended.complete(null);
        }
      }

      CompletableFuture<Void> start() {
        if (blocking) {
          Executor ownThread = work -> new Thread(work).start();
          return CompletableFuture.runAsync(this::loop, ownThread);
        }
        CompletableFuture<Void> ended = new CompletableFuture<>();
        chain(ended);
        return ended;
      }
    }

    Stream.generate(Worker::new)
        .limit(workers)
        .map(Worker::start)
        .toList()
        .forEach(CompletableFuture::join);
    return seen;
  }

  private static String summarise(List<Quota> quotas) {
    return quotas.stream()
        .map(
            one ->
                name(one.source())
                    + " "
                    + one.version().orElse("")
                    + " "
                    + one.counts().get("video"))
        .distinct()
        .sorted()
        .collect(joining(";"));
  }

  private static String name(Enum<?> value) {
    return value.name().toLowerCase(Locale.ROOT);
  }

  private static Duration duration(JsonNode seconds) {
    return Duration.ofNanos(Math.round(seconds.asDouble() * 1e9));
  }

  private static void answer(Object value) throws IOException {
    System.out.write(JSON.writeValueAsBytes(value));
    System.out.println();
  }
}
