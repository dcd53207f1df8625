-- The clicks before :cutoff of users who have more than :most on a day, by local day, token and hour.
WITH dated AS (
  SELECT user_id, token, time, TO_DATE(TIMESTAMP_MILLIS(time)) AS day
  FROM {clicks}
  WHERE problem IS NULL AND time < :cutoff
),

robots AS (
  SELECT user_id, day
  FROM dated
  GROUP BY user_id, day
  HAVING COUNT(*) > :most
)

SELECT /*+ BROADCAST(robots) */ CAST(day AS STRING) AS day, token, HOUR(TIMESTAMP_MILLIS(time)) AS hour, COUNT(*) AS clicks
FROM dated
JOIN robots USING (user_id, day)
GROUP BY 1, 2, 3
