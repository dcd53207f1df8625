-- A number of rows that no user exceeds on each day of UTC, numbered from 1970.
-- Users are counted in so many :groups, whose table stays in the processor's cache where one of all users would not.
WITH by_group AS (
  SELECT time DIV 86400000 AS day, COUNT(*) AS rows
  FROM {clicks}
  WHERE time >= 0
  GROUP BY PMOD(XXHASH64(user_id), :groups), 1
)

SELECT day, MAX(rows) AS rows
FROM by_group
GROUP BY day
