-- Appends each user's later clicks to their earlier ones, keeping the latest :length that are not before :start.
WITH joined AS (
  SELECT
    user_id,
    CONCAT(COALESCE(earlier.token, ARRAY()), COALESCE(later.token, ARRAY())) AS token,
    CONCAT(COALESCE(earlier.time, ARRAY()), COALESCE(later.time, ARRAY())) AS time,
    CONCAT(COALESCE(earlier.duration, ARRAY()), COALESCE(later.duration, ARRAY())) AS duration,
    CONCAT(COALESCE(earlier.row_hash, ARRAY()), COALESCE(later.row_hash, ARRAY())) AS row_hash
  FROM {earlier} AS earlier
  FULL JOIN {later} AS later USING (user_id)
),

counted AS (
  SELECT *, LEAST(IF(time[0] >= :start, SIZE(time), SIZE(FILTER(time, t -> t >= :start))), :length) AS kept
  FROM joined
  WHERE ELEMENT_AT(time, -1) >= :start
)

SELECT
  user_id,
  SLICE(token, -kept, kept) AS token,
  SLICE(time, -kept, kept) AS time,
  SLICE(duration, -kept, kept) AS duration,
  SLICE(row_hash, -kept, kept) AS row_hash
FROM counted
