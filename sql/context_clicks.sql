-- The good clicks of each user by period, token and context, and the seconds that they lasted.
-- Period i runs from :edges[i] up to the next. A duration counts up to its token's cap, and an unknown one as its mean.
WITH without_repeats AS (
  SELECT user_id, time, token, duration, MIN(context) AS context, IF(has_item, 1, COUNT(*)) AS clicks
  FROM {clicks}
  WHERE problem IS NULL AND time >= :edges[0] AND time < ELEMENT_AT(:edges, -1)
  GROUP BY user_id, time, token, duration, has_item, row_hash
)

SELECT
  user_id,
  SIZE(FILTER(:edges, edge -> edge <= time)) - 1 AS period,
  token,
  context,
  SUM(clicks) AS clicks,
  -- As whole milliseconds, whose sum does not depend on the order.
  SUM(clicks * BIGINT(1000 * IF(duration IS NULL, :means[token], LEAST(duration, :caps[token])))) / 1000 AS seconds
FROM without_repeats
GROUP BY 1, 2, 3, 4
