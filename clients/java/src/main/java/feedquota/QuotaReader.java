package feedquota;

import io.lettuce.core.api.StatefulConnection;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;

/**
 * Looks up quotas through your own Lettuce connection. A lookup ends by its deadline, and never
 * fails because of Redis: the quota is then a fallback, and says why. Threads can share a reader.
 *
 * <p>Futures complete on Lettuce's threads or the JDK's timer, so do not block in their callbacks.
 */
public final class QuotaReader implements AutoCloseable {
  /** The number of users that share one deadline. */
  public static final int BATCH_SIZE = 100;

  private static final Duration WARM_UP = Duration.ofSeconds(1);

  private final Lookup.Shared shared;
  private final Tally tally = new Tally();

  private QuotaReader(Lookup.Shared shared) {
    this.shared = shared;
  }

  /** The connection may be to one server, a Sentinel group or a Cluster, with any codec. */
  public static Builder builder(StatefulConnection<?, ?> connection) {
    return new Builder(Objects.requireNonNull(connection, "connection"));
  }

  /** The user's quota for a page of the published size. */
  public Quota get(String userId) {
    return get(userId, Page.ofPublishedSize());
  }

  /** The user's quota for the page. */
  public Quota get(String userId, Page page) {
    return getMany(List.of(userId), page).get(0);
  }

  /** Quotas in order, all from one version. Each {@link #BATCH_SIZE} users have one deadline. */
  public List<Quota> getMany(List<String> userIds, Page page) {
    return lookUp(userIds, page, Waiting.BLOCKING).join();
  }

  /** Like {@link #get(String)}, without blocking. */
  public CompletableFuture<Quota> getAsync(String userId) {
    return getAsync(userId, Page.ofPublishedSize());
  }

  /** Like {@link #get(String, Page)}, without blocking. */
  public CompletableFuture<Quota> getAsync(String userId, Page page) {
    return getManyAsync(List.of(userId), page).thenApply(quotas -> quotas.get(0));
  }

  /** Like {@link #getMany}, without blocking. */
  public CompletableFuture<List<Quota>> getManyAsync(List<String> userIds, Page page) {
    return lookUp(userIds, page, Waiting.ASYNC);
  }

  /** What the reader has answered so far. It does not ask Redis. */
  public Stats stats() {
    return tally.stats(shared.pointer().age(), shared.router().breakerIsOpen());
  }

  /** Ends the probes in the background. It leaves your connection open. */
  @Override
  public void close() {
    shared.router().close();
  }

  private CompletableFuture<List<Quota>> lookUp(List<String> userIds, Page page, Waiting waiting) {
    Objects.requireNonNull(page, "page");
    return new Lookup(shared, List.copyOf(userIds), page, waiting).run().thenApply(tally::add);
  }

  /** Configures a reader. Every setting is optional. */
  public static final class Builder {
    private final StatefulConnection<?, ?> connection;
    private final Map<String, Double> defaultShares = new LinkedHashMap<>();
    private String namespace = "feedquota";
    private Duration deadline = Duration.ofMillis(50);
    private int defaultPageSize = 10;

    private Builder(StatefulConnection<?, ?> connection) {
      this.connection = connection;
    }

    /** The pipeline's {@code redis.namespace}, which is "feedquota" by default. */
    public Builder namespace(String name) {
      namespace = Objects.requireNonNull(name, "name");
      return this;
    }

    /** The longest that a lookup takes, which is 50 ms by default. */
    public Builder deadline(Duration longest) {
      if (longest.isNegative() || longest.isZero()) {
        throw new IllegalArgumentException("the deadline must be positive, not " + longest);
      }
      deadline = longest;
      return this;
    }

    /** Adds a slot to the shares that serve until the reader has seen a version. */
    public Builder defaultShare(String slot, double weight) {
      defaultShares.put(Objects.requireNonNull(slot, "slot"), weight);
      return this;
    }

    /** The page size of the default shares, which is 10 by default. */
    public Builder defaultPageSize(int size) {
      if (size < 1 || size > Page.MAX_COUNT) {
        throw new IllegalArgumentException("the page size must be from 1 to 10,000, not " + size);
      }
      defaultPageSize = size;
      return this;
    }

    /** Waits up to a second for Redis, so that the first lookup finds everything ready. */
    public QuotaReader build() {
      Version fallback =
          defaultShares.isEmpty() ? null : Version.ofDefault(defaultShares, defaultPageSize);
      // The rest of the deadline is for waking up and building the answer.
      long patience = deadline.toNanos() / 5 * 4;
      Router router = new Router(connection, patience);
      PointerCache pointer = new PointerCache(namespace, List.copyOf(defaultShares.keySet()));
      warmUp(new Lookup.Shared(router, pointer, fallback, WARM_UP.toNanos()));
      return new QuotaReader(new Lookup.Shared(router, pointer, fallback, patience));
    }

    /** Reads the pointer, loads the classes, and has Lettuce connect to a Cluster's shards. */
    private static void warmUp(Lookup.Shared patient) {
      List<String> anybody = IntStream.range(0, BATCH_SIZE).mapToObj(String::valueOf).toList();
      Page page = Page.ofPublishedSize().withRequestId("");
      new Lookup(patient, anybody, page, Waiting.ASYNC).run().join();
    }
  }
}
