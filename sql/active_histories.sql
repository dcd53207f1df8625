-- The users who have clicked since :start, each with their {earlier} and then their {later} clicks.
-- Past :size users, it is a sample of about that many.
WITH active AS (
  SELECT *
  FROM {later}
  WHERE ELEMENT_AT(time, -1) >= :start
),

sampled AS (
  SELECT active.*
  FROM active
  CROSS JOIN (SELECT COUNT(*) AS everybody FROM active)
  WHERE PMOD(XXHASH64(user_id, :start), everybody) < :size
)

SELECT
  user_id,
  CONCAT(COALESCE(earlier.token, ARRAY()), sampled.token) AS token,
  CONCAT(COALESCE(earlier.time, ARRAY()), sampled.time) AS time,
  CONCAT(COALESCE(earlier.duration, ARRAY()), sampled.duration) AS duration
FROM sampled
LEFT JOIN {earlier} AS earlier USING (user_id)
