package feedquota;

/** A user's stored value, or else the reason why there is none. */
record Found(byte[] value, Reason reason) {
  static Found nothing(Reason reason) {
    return new Found(null, reason);
  }
}
