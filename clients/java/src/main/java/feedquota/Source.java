package feedquota;

/** What kind of quota a lookup gave. */
public enum Source {
  /** The user's own. */
  MODEL,
  /** The mean shares of the user's arm, or else the reader's default. */
  FALLBACK,
  /** Empty, because the user's arm has no quota. Use your old logic. */
  CONTROL,
  /** Empty, because the reader has seen no version and has no default. */
  UNAVAILABLE
}
