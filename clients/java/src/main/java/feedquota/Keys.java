package feedquota;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.zip.CRC32;

/** The names of the keys and the hashes behind them, as docs/key-format.md specifies. */
final class Keys {
  static final int FORMAT = 1;
  static final int POINTS = 10_000;

  /** No experiment's name has a space, so the draw is independent of the arm. */
  private static final String DAILY_DRAW = "daily draw";

  private Keys() {}

  static byte[] pointer(String namespace) {
    return (namespace + ":{control}:pointer").getBytes(UTF_8);
  }

  static long bucketOf(byte[] userId, long buckets) {
    CRC32 checksum = new CRC32();
    checksum.update(userId);
    return checksum.getValue() % buckets;
  }

  /** Seeds sampled rounding where there is no request id. The salt is the arm's. */
  static int dailyDraw(String userId, int salt) {
    return (pointOf(DAILY_DRAW, userId) + salt) % POINTS;
  }

  /** From 0 to 9,999, as if at random. It assigns users to arms, and seeds sampled rounding. */
  static int pointOf(String salt, String text) {
    try {
      byte[] digest =
          MessageDigest.getInstance("SHA-256").digest((salt + ":" + text).getBytes(UTF_8));
      return Integer.remainderUnsigned(ByteBuffer.wrap(digest).getInt(), POINTS);
    } catch (NoSuchAlgorithmException impossible) {
      throw new AssertionError("every Java platform has SHA-256", impossible);
    }
  }
}
