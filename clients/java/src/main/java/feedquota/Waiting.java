package feedquota;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;

/** How a lookup waits, which is all that differs between the blocking calls and the others. */
enum Waiting {
  /** The future that it returns is already complete. */
  BLOCKING {
    @Override
    CompletableFuture<?> until(CompletableFuture<?> answers, long deadline) {
      try {
        answers.get(deadline - System.nanoTime(), NANOSECONDS);
      } catch (InterruptedException interruption) {
        Thread.currentThread().interrupt();
      } catch (CancellationException | ExecutionException | TimeoutException expected) {
        // Each command says for itself what became of it.
      }
      return OVER;
    }
  },

  ASYNC {
    @Override
    CompletableFuture<?> until(CompletableFuture<?> answers, long deadline) {
      return answers
          .handle((values, failure) -> null)
          .completeOnTimeout(null, deadline - System.nanoTime(), NANOSECONDS);
    }
  };

  private static final CompletableFuture<?> OVER = CompletableFuture.completedFuture(null);

  /** Completes normally once the answers are in or the deadline, by nanoTime, has passed. */
  abstract CompletableFuture<?> until(CompletableFuture<?> answers, long deadline);
}
