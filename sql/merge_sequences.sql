-- Each user's {earlier} clicks with their {later} ones, keeping the latest :length that are not before :start.
--
-- Late and corrected clicks lie from :since to :until. The :days among those, numbered from 1970, were read again:
-- on them, later clicks replace the earlier ones of each user who has any or, after a read for :everybody, of all users.
-- `change` is as in a delta, or null if nothing changed. `is_short` marks a full sequence that has lost clicks:
-- those that it had no room for are only in the log.
WITH joined AS (
  SELECT
    user_id,
    CONCAT(COALESCE(earlier.token, ARRAY()), COALESCE(later.token, ARRAY())) AS token,
    CONCAT(COALESCE(earlier.time, ARRAY()), COALESCE(later.time, ARRAY())) AS time,
    CONCAT(COALESCE(earlier.duration, ARRAY()), COALESCE(later.duration, ARRAY())) AS duration,
    CONCAT(COALESCE(earlier.row_hash, ARRAY()), COALESCE(later.row_hash, ARRAY())) AS row_hash,
    SIZE(COALESCE(earlier.time, ARRAY())) AS had,
    earlier.time[0] AS oldest,
    earlier.row_hash AS earlier_hashes,
    COALESCE(later.row_hash, ARRAY()) AS later_hashes,
    later.time[0] < :until
      OR (:everybody AND earlier.time[0] < :until AND ELEMENT_AT(earlier.time, -1) >= :since) AS is_redone
  FROM {earlier} AS earlier
  FULL JOIN {later} AS later USING (user_id)
),

redone AS (
  SELECT
    *,
    IF(
      is_redone,
      SORT_ARRAY(FILTER(
        ARRAYS_ZIP(time, row_hash, token, duration),
        (click, place) -> place >= had OR click.time < :since OR NOT (
          ARRAY_CONTAINS(later_hashes, click.row_hash)
          OR ARRAY_CONTAINS(:days, UNIX_DATE(TO_DATE(TIMESTAMP_MILLIS(click.time))))
        )
      )),
      NULL
    ) AS clicks
  FROM joined
),

merged AS (
  -- Through INLINE, since Spark would copy all of the above into each filter on what follows, many times over.
  SELECT
    user_id, had, oldest, earlier_hashes,
    INLINE(ARRAY(STRUCT(
      COALESCE(clicks.token, token) AS token,
      COALESCE(clicks.time, time) AS time,
      COALESCE(clicks.duration, duration) AS duration,
      COALESCE(clicks.row_hash, row_hash) AS row_hash
    )))
  FROM redone
),

counted AS (
  SELECT *, LEAST(IF(GET(time, 0) >= :start, SIZE(time), SIZE(FILTER(time, t -> t >= :start))), :length) AS kept
  FROM merged
),

latest AS (
  SELECT
    user_id, had, oldest, earlier_hashes, kept,
    SLICE(token, SIZE(time) - kept + 1, kept) AS token,
    SLICE(time, SIZE(time) - kept + 1, kept) AS time,
    SLICE(duration, SIZE(time) - kept + 1, kept) AS duration,
    SLICE(row_hash, SIZE(time) - kept + 1, kept) AS row_hash
  FROM counted
)

SELECT
  user_id, token, time, duration, row_hash,
  CASE WHEN had = 0 THEN 1Y WHEN kept = 0 THEN -1Y WHEN row_hash != earlier_hashes THEN 0Y END AS change,
  had = :length AND oldest >= :start AND (kept < :length OR GET(time, 0) < oldest) AS is_short
FROM latest
