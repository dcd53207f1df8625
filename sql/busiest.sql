-- The most rows that one user has on each day of UTC, numbered from 1970.
WITH by_user AS (
  SELECT time DIV 86400000 AS day, COUNT(*) AS rows
  FROM {clicks}
  WHERE time >= 0
  GROUP BY XXHASH64(user_id), 1
)

SELECT day, MAX(rows) AS rows
FROM by_user
GROUP BY day
