-- Robots' distinct clicks before :cutoff, by local day, token and hour. A robot has more than :most on a day.
-- A user who has that many rows only with their repeats is no robot, and gives rows of no clicks.
WITH dated AS (
  SELECT user_id, token, time, has_item, row_hash, TO_DATE(TIMESTAMP_MILLIS(time)) AS day
  FROM {clicks}
  WHERE problem IS NULL AND time < :cutoff
),

busy AS (
  SELECT user_id, day
  FROM dated
  GROUP BY user_id, day
  HAVING COUNT(*) > :most
),

without_repeats AS (
  SELECT /*+ BROADCAST(busy) */ user_id, day, token, time, IF(has_item, 1, COUNT(*)) AS clicks
  FROM dated
  JOIN busy USING (user_id, day)
  GROUP BY user_id, day, token, time, has_item, row_hash
),

hourly AS (
  SELECT user_id, day, token, HOUR(TIMESTAMP_MILLIS(time)) AS hour, SUM(clicks) AS clicks
  FROM without_repeats
  GROUP BY 1, 2, 3, 4
),

marked AS (
  SELECT *, SUM(clicks) OVER (PARTITION BY user_id, day) > :most AS is_robot
  FROM hourly
)

SELECT CAST(day AS STRING) AS day, token, hour, SUM(IF(is_robot, clicks, 0)) AS clicks
FROM marked
GROUP BY 1, 2, 3
