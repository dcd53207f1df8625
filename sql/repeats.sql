-- The rows before :cutoff that only repeat a click, by local day, token and hour.
-- Rows without an item cannot be told from separate clicks, so they are never repeats.
WITH identified AS (
  SELECT row_hash, time, token
  FROM {clicks}
  WHERE problem IS NULL AND has_item AND time < :cutoff
  DISTRIBUTE BY row_hash -- nearly all differ, so grouping them before the shuffle would be work for nothing
),

repeated AS (
  SELECT TIMESTAMP_MILLIS(time) AS instant, token, COUNT(*) - 1 AS repeats
  FROM identified
  GROUP BY row_hash, time, token
  HAVING COUNT(*) > 1
)

SELECT CAST(TO_DATE(instant) AS STRING) AS day, token, HOUR(instant) AS hour, SUM(repeats) AS clicks
FROM repeated
GROUP BY 1, 2, 3
