package feedquota;

import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.output.ValueListOutput;
import io.lettuce.core.protocol.AsyncCommand;
import io.lettuce.core.protocol.Command;
import io.lettuce.core.protocol.CommandArgs;
import io.lettuce.core.protocol.CommandType;
import java.nio.ByteBuffer;
import java.util.List;

/** Asks for a user's value and their bucket's marker or, with a null user, for the pointer. */
record Request(byte[] key, byte[] userId) {
  /** The field that every bucket has. No user id is empty. */
  private static final byte[] MARKER = {};

  /** It carries its own codec, so the connection's does not matter. */
  AsyncCommand<byte[], byte[], List<byte[]>> command() {
    CommandArgs<byte[], byte[]> arguments = new CommandArgs<>(ByteArrayCodec.INSTANCE).addKey(key);
    if (userId != null) {
      arguments.add(userId).add(MARKER);
    }
    CommandType type = userId == null ? CommandType.GET : CommandType.HMGET;
    return new AsyncCommand<>(new Command<>(type, new Values(), arguments));
  }

  /** Also takes a lone value, as a list of one. */
  private static final class Values extends ValueListOutput<byte[], byte[]> {
    Values() {
      super(ByteArrayCodec.INSTANCE);
    }

    @Override
    public void set(ByteBuffer value) {
      multi(2);
      super.set(value);
    }
  }
}
