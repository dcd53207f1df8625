-- Rows by partition, local day and token or problem. The result does not grow with the number of users.
-- A robot is a user with more than :most rows on a day.
WITH dated AS (
  SELECT *, TO_DATE(TIMESTAMP_MILLIS(time)) AS day
  FROM {clicks}
),

robots AS (
  SELECT user_id, day, TRUE AS is_robot
  FROM dated
  GROUP BY user_id, day
  HAVING COUNT(*) > :most
),

hourly AS (
  SELECT /*+ BROADCAST(robots) */
    partition_day,
    CAST(day AS STRING) AS day,
    HOUR(TIMESTAMP_MILLIS(time)) AS hour,
    COALESCE(time >= :cutoff, FALSE) AS after_cutoff,
    problem,
    IF(problem IS NULL, token, NULL) AS token,
    COALESCE(is_robot, FALSE) AS is_robot,
    odd_id,
    BOOL_OR(item_id_found) AS item_id_found,
    BOOL_OR(duration_found) AS duration_found,
    COUNT(*) AS rows,
    -- Half of each hash, so that the sum cannot overflow.
    SUM(SHIFTRIGHT(row_hash, 32)) AS hash_sum
  FROM dated
  LEFT JOIN robots USING (user_id, day)
  GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
),

daily AS (
  SELECT
    partition_day, day, after_cutoff, problem, token, is_robot, odd_id,
    BOOL_OR(item_id_found) AS item_id_found,
    BOOL_OR(duration_found) AS duration_found,
    SUM(rows) AS rows,
    SUM(hash_sum) AS hash_sum,
    MAP_FROM_ENTRIES(COLLECT_LIST(STRUCT(COALESCE(hour, 0), rows))) AS hours
  FROM hourly
  GROUP BY ALL
)

SELECT
  partition_day, day, after_cutoff, problem, token, is_robot, odd_id, item_id_found, duration_found, rows, hash_sum,
  TRANSFORM(SEQUENCE(0, 23), hour -> COALESCE(hours[hour], 0)) AS by_hour
FROM daily
