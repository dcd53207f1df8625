-- Robots' distinct clicks before :cutoff, by local day, token and hour. A robot has more than :most on a day.
-- A user who has that many rows only with their repeats is no robot, and gives rows of no clicks.
-- `durations` and `beyond` are the robots' part of what sql/row_counts.sql sums.
WITH dated AS (
  SELECT user_id, token, time, has_item, row_hash, BIGINT(duration * 1000D) AS ms, TO_DATE(TIMESTAMP_MILLIS(time)) AS day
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
  SELECT /*+ BROADCAST(busy) */ user_id, day, token, time, ms, COUNT(ms) AS rows, IF(has_item, 1, COUNT(*)) AS clicks
  FROM dated
  JOIN busy USING (user_id, day)
  GROUP BY user_id, day, token, time, has_item, row_hash, ms
),

hourly AS (
  SELECT
    user_id, day, token, HOUR(TIMESTAMP_MILLIS(time)) AS hour, SUM(clicks) AS clicks, SUM(rows) AS durations,
    ARRAY(
      SUM(rows * GREATEST(ms - :marks[0], 0)), SUM(rows * GREATEST(ms - :marks[1], 0)),
      SUM(rows * GREATEST(ms - :marks[2], 0)), SUM(rows * GREATEST(ms - :marks[3], 0)),
      SUM(rows * GREATEST(ms - :marks[4], 0)), SUM(rows * GREATEST(ms - :marks[5], 0)),
      SUM(rows * GREATEST(ms - :marks[6], 0))
    ) AS beyond
  FROM without_repeats
  GROUP BY 1, 2, 3, 4
),

marked AS (
  SELECT *, INT(SUM(clicks) OVER (PARTITION BY user_id, day) > :most) AS robot
  FROM hourly
)

SELECT
  CAST(day AS STRING) AS day, token, hour, SUM(robot * clicks) AS clicks, SUM(robot * durations) AS durations,
  ARRAY(
    SUM(robot * beyond[0]), SUM(robot * beyond[1]), SUM(robot * beyond[2]), SUM(robot * beyond[3]),
    SUM(robot * beyond[4]), SUM(robot * beyond[5]), SUM(robot * beyond[6])
  ) AS beyond
FROM marked
GROUP BY 1, 2, 3
