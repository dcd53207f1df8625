-- Each user's latest :length clicks as parallel arrays, oldest first. A click that is repeated counts once.
WITH histories AS (
  SELECT user_id, SORT_ARRAY(COLLECT_LIST(STRUCT(time, row_hash, token, duration))) AS clicks
  FROM {clicks}
  GROUP BY user_id
),

without_repeats AS (
  SELECT
    user_id,
    IF(
      SIZE(ARRAY_DISTINCT(clicks.row_hash)) = SIZE(clicks),
      clicks,
      FILTER(clicks, (click, place) -> place = 0 OR click.row_hash != clicks[place - 1].row_hash)
    ) AS clicks
  FROM histories
),

latest AS (
  SELECT user_id, SLICE(clicks, GREATEST(SIZE(clicks) - :length, 0) + 1, :length) AS clicks
  FROM without_repeats
)

SELECT user_id, clicks.token, clicks.time, clicks.duration, clicks.row_hash
FROM latest
