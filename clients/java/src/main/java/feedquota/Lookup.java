package feedquota;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.CompletableFuture.completedFuture;

import feedquota.Quota.Origin;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** One call of the reader. Its steps run one after another, though not all on one thread. */
final class Lookup {
  /** What all of a reader's lookups use. The fallback is null if the reader has no default. */
  record Shared(Router router, PointerCache pointer, Version fallback, long patience) {}

  private final Shared shared;
  private final List<String> userIds;
  private final Page page;
  private final Waiting waiting;
  private final List<Quota> quotas;
  private Version version;
  private long deadline;
  private boolean mayRestart = true;

  Lookup(Shared shared, List<String> userIds, Page page, Waiting waiting) {
    this.shared = shared;
    this.userIds = userIds;
    this.page = page;
    this.waiting = waiting;
    this.quotas = new ArrayList<>(userIds.size());
    this.deadline = System.nanoTime() + shared.patience;
  }

  CompletableFuture<List<Quota>> run() {
    version = shared.pointer.version();
    if (version != null) {
      return readTheRest();
    }
    return reload()
        .thenCompose(
            reached -> {
              version = shared.pointer.version();
              Reason reason = reached ? Reason.NOT_PUBLISHED : Reason.REDIS_UNAVAILABLE;
              return version != null ? readTheRest() : completedFuture(withoutVersion(reason));
            });
  }

  /** A loop while batches end at once, so that a long list does not overflow the stack. */
  private CompletableFuture<List<Quota>> readTheRest() {
    while (quotas.size() < userIds.size()) {
      CompletableFuture<Void> batch = readBatch();
      if (!batch.isDone()) {
        return batch.thenCompose(done -> readTheRest());
      }
      batch.join();
    }
    return completedFuture(Collections.unmodifiableList(quotas));
  }

  /** The pointer is asked for beside the values, so that losing its shard costs no user. */
  private CompletableFuture<Void> readBatch() {
    int end = Math.min(quotas.size() + QuotaReader.BATCH_SIZE, userIds.size());
    List<String> batch = userIds.subList(quotas.size(), end);
    List<Request> requests = new ArrayList<>(batch.size() + 1);
    for (String userId : batch) {
      byte[] field = userId.getBytes(UTF_8);
      requests.add(new Request(version.keyOf(field), field));
    }
    if (mayRestart && quotas.isEmpty() && shared.pointer.isDue()) {
      requests.add(shared.pointer.request());
    }
    long askedAt = System.nanoTime();
    return shared
        .router
        .run(requests, deadline, waiting)
        .thenCompose(replies -> settle(batch, replies, askedAt));
  }

  private CompletableFuture<Void> settle(List<String> batch, List<Reply> replies, long askedAt) {
    List<Found> found = new ArrayList<>(batch.size());
    for (String userId : batch) {
      found.add(interpret(userId, replies.get(found.size())));
    }
    boolean lost = mayRestart && found.contains(Found.nothing(Reason.MISSING_BUCKET));
    boolean hasPointer = replies.size() > batch.size();
    if (hasPointer) {
      shared.pointer.accept(replies.get(batch.size()), askedAt);
    } else if (lost) {
      return reload().thenRun(() -> keepOrRestart(batch, found));
    }
    // Whole answers from the version before are better than a second read that runs out of time.
    if (lost || (hasPointer && deadline - System.nanoTime() > shared.patience / 2)) {
      keepOrRestart(batch, found);
    } else {
      keep(batch, found);
    }
    return completedFuture(null);
  }

  /** If the version proves to have been replaced, every user is read again, once. */
  private void keepOrRestart(List<String> batch, List<Found> found) {
    if (shared.pointer.version() == version) {
      keep(batch, found);
    } else {
      version = shared.pointer.version();
      mayRestart = false;
      quotas.clear();
    }
  }

  private void keep(List<String> batch, List<Found> found) {
    for (int place = 0; place < batch.size(); place++) {
      Quota quota = version.quota(batch.get(place), found.get(place), page);
      if (quota.reason().orElse(null) == Reason.BAD_VALUE) {
        QuietLog.warn("Redis holds a damaged value in {0}. Run `feedquota verify`", version.id());
      }
      quotas.add(quota);
    }
    deadline = System.nanoTime() + shared.patience;
  }

  /** Whether Redis answered. */
  private CompletableFuture<Boolean> reload() {
    long askedAt = System.nanoTime();
    return shared
        .router
        .run(List.of(shared.pointer.request()), deadline, waiting)
        .thenApply(replies -> shared.pointer.accept(replies.get(0), askedAt));
  }

  private List<Quota> withoutVersion(Reason reason) {
    Origin nowhere = new Origin(Source.UNAVAILABLE, reason, true, null, null, null);
    return userIds.stream()
        .map(
            userId ->
                shared.fallback == null
                    ? new Quota(userId, nowhere)
                    : shared.fallback.quota(userId, Found.nothing(reason), page))
        .toList();
  }

  private static Found interpret(String userId, Reply reply) {
    if (reply.isWrongType()) {
      return Found.nothing(Reason.BAD_VALUE);
    }
    if (reply.failure() != null || reply.values().size() != 2) {
      QuietLog.warn("Quotas are falling back: {0}", reply.failure());
      return Found.nothing(Reason.REDIS_UNAVAILABLE);
    }
    if (reply.values().get(1) == null) {
      return Found.nothing(Reason.MISSING_BUCKET);
    }
    byte[] value = reply.values().get(0);
    boolean isUnknown = value == null || userId.isEmpty();
    return isUnknown ? Found.nothing(Reason.UNKNOWN_USER) : new Found(value, null);
  }
}
