package feedquota;

/** Why Redis gave no value for a user. */
public enum Reason {
  /** The live version does not have the user. */
  UNKNOWN_USER,
  /** Redis has lost the hash that the user is in. */
  MISSING_BUCKET,
  /** Redis holds something for the user that the pipeline did not write. */
  BAD_VALUE,
  /** Redis failed, or did not answer in time. */
  REDIS_UNAVAILABLE,
  /** Redis has no version that this reader can use. */
  NOT_PUBLISHED
}
