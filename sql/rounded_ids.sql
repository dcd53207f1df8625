-- The first file whose ids match :pattern too often to be chance: all of them, or several and more than :share.
SELECT
  file,
  COUNT(*) AS rows,
  COUNT_IF(user_id RLIKE :pattern) AS rounded,
  MIN(user_id) FILTER (WHERE user_id RLIKE :pattern) AS example
FROM {rows}
GROUP BY file
HAVING rounded = rows OR (rounded > 1 AND rounded > :share * rows)
ORDER BY file
LIMIT 1
