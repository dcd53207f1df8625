-- An upper bound on one user's rows on each day of UTC. Days are numbered from 1970.
-- Users are hashed into :groups groups, whose counts fit in the processor's cache where those of all users would not.
WITH by_group AS (
  SELECT time DIV 86400000 AS day, COUNT(*) AS rows
  FROM {clicks}
  WHERE time >= 0
  GROUP BY PMOD(XXHASH64(user_id), :groups), 1
)

SELECT day, MAX(rows) AS rows
FROM by_group
GROUP BY day
