-- Each user's latest :length clicks as parallel arrays, oldest first.
WITH histories AS (
  SELECT user_id, SORT_ARRAY(COLLECT_LIST(STRUCT(time, row_hash, token, duration))) AS clicks
  FROM {clicks}
  GROUP BY user_id
),

latest AS (
  SELECT user_id, SLICE(clicks, GREATEST(SIZE(clicks) - :length, 0) + 1, :length) AS clicks
  FROM histories
)

SELECT user_id, clicks.token, clicks.time, clicks.duration, clicks.row_hash
FROM latest
