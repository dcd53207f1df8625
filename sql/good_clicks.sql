-- The good clicks in [:start, :end), each with a hash that orders clicks of equal time.
WITH in_window AS (
  SELECT user_id, time, token, duration, has_item, row_hash
  FROM {clicks}
  WHERE problem IS NULL AND time >= :start AND time < :end
  DISTRIBUTE BY user_id
),

numbered AS (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY user_id, row_hash ORDER BY time) AS copy
  FROM in_window
)

-- Without an item, rows that look alike are separate clicks. Each gets its own hash, or they would sort
-- next to each other and tell the model what comes next.
SELECT user_id, time, XXHASH64(row_hash, copy) AS row_hash, token, duration
FROM numbered
WHERE copy = 1 OR NOT has_item
