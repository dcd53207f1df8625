-- How many users there are, and how many of them appear both as 42 and as 42.0, which :pattern matches.
WITH spellings AS (
  SELECT REGEXP_REPLACE(user_id, :pattern, '$1') AS user, COUNT(DISTINCT user_id) > 1 AS has_several
  FROM {users}
  GROUP BY 1
)

SELECT COUNT(*) AS users, COUNT_IF(has_several) AS in_both, MIN(user) FILTER (WHERE has_several) AS example
FROM spellings
