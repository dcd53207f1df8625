-- What followed the decisions that were live in [:start, :end), for a sample that takes each user with :chance.
-- Both joins are outer, because users who did not come back are the cost of a bad quota.
WITH followed AS (
  SELECT user_id, COUNT(*) AS clicks
  FROM {clicks}
  WHERE time >= :start AND time < :end
  GROUP BY user_id
)

SELECT
  user_id,
  served.state,
  served.action,
  served.explorer,
  served.random,
  COALESCE(followed.clicks, 0) AS clicks,
  COALESCE(later.state, ARRAY_REPEAT(0F, SIZE(served.state))) AS next_state
FROM {served} AS served
LEFT JOIN followed USING (user_id)
LEFT JOIN {later} AS later USING (user_id)
WHERE PMOD(XXHASH64(user_id, :start), 1000000000) < :chance * 1000000000
