-- Each click before :cutoff that has several rows, and how many of them only repeat it.
-- Rows without an item cannot be told from separate clicks, so they are never repeats.
WITH identified AS (
  SELECT row_hash, time, token
  FROM {clicks}
  WHERE problem IS NULL AND has_item AND time < :cutoff
  DISTRIBUTE BY row_hash -- nearly all differ, so grouping them before the shuffle would be work for nothing
)

SELECT time, token, COUNT(*) - 1 AS repeats
FROM identified
GROUP BY row_hash, time, token
HAVING COUNT(*) > 1
