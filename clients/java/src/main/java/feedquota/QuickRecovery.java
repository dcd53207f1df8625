package feedquota;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.lettuce.core.cluster.ClusterTopologyRefreshOptions;
import io.lettuce.core.resource.ClientResources;
import io.lettuce.core.resource.Delay;
import io.lettuce.core.resource.NettyCustomizer;
import io.netty.channel.Channel;
import io.netty.channel.ChannelDuplexHandler;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelPromise;
import java.time.Duration;
import java.util.concurrent.Future;

/**
 * Optional settings with which a Lettuce connection is back soon after a fault. By default Lettuce
 * waits up to 30 seconds between attempts, and never leaves a server that has gone silent.
 */
public final class QuickRecovery {
  private static final Duration RETRY = Duration.ofMillis(250);
  private static final Duration SILENCE = Duration.ofMillis(800);

  private QuickRecovery() {}

  /**
   * Reconnects four times a second, and whenever a server says nothing for 0.8 seconds after a
   * command. So do not send slow or blocking commands through a client with these resources.
   */
  public static ClientResources.Builder resources() {
    NettyCustomizer closeWhenSilent =
        new NettyCustomizer() {
          @Override
          public void afterChannelInitialized(Channel channel) {
            channel.pipeline().addFirst(new SilenceWatch());
          }
        };
    return ClientResources.builder()
        .reconnectDelay(Delay.constant(RETRY))
        .nettyCustomizer(closeWhenSilent);
  }

  /** Has a Cluster's client look for new primaries for as long as it cannot reach a node. */
  public static ClusterTopologyRefreshOptions.Builder topologyRefresh() {
    return ClusterTopologyRefreshOptions.builder()
        .refreshTriggersReconnectAttempts(1)
        .adaptiveRefreshTriggersTimeout(RETRY)
        .enablePeriodicRefresh(Duration.ofSeconds(30));
  }

  /** Netty calls it on one thread. It keeps at most one timer, however many commands pass. */
  private static final class SilenceWatch extends ChannelDuplexHandler {
    private boolean isWaiting;
    private long waitingSince;
    private Future<?> timer;

    @Override
    public void write(ChannelHandlerContext context, Object bytes, ChannelPromise promise) {
      if (!isWaiting) {
        isWaiting = true;
        waitingSince = System.nanoTime();
      }
      if (timer == null) {
        check(context);
      }
      context.write(bytes, promise);
    }

    @Override
    public void channelRead(ChannelHandlerContext context, Object bytes) {
      isWaiting = false;
      context.fireChannelRead(bytes);
    }

    private void check(ChannelHandlerContext context) {
      timer = null;
      long left = SILENCE.minusNanos(System.nanoTime() - waitingSince).toMillis();
      if (isWaiting && left <= 0) {
        context.channel().close();
      } else if (isWaiting) {
        timer = context.executor().schedule(() -> check(context), left, MILLISECONDS);
      }
    }
  }
}
