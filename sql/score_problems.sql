-- What is wrong with a team's own scores: each problem, how many users have it, and one of them.
WITH dated AS (
  -- A day may be written with a time after it, and is then still that day.
  SELECT *, IF(day LIKE '____-__-__%', TRY_CAST(day AS DATE), NULL) AS read_day
  FROM {scores}
),

users AS (
  SELECT
    user_id,
    CASE
      WHEN user_id IS NULL OR TRIM(user_id) = '' THEN 'have no user id'
      WHEN OCTET_LENGTH(user_id) > :longest_user_id THEN 'have a user id of over ' || :longest_user_id || ' bytes'
      WHEN ANY(day IS NOT NULL AND read_day IS NULL) THEN 'have a day that is not written as YYYY-MM-DD'
      WHEN COUNT(*) > 1 THEN 'appear more than once'
      WHEN ANY(EXISTS(probabilities, p -> p IS NULL OR p NOT BETWEEN 0 AND 3e38))
        THEN 'have a score that is missing, negative or not a number such as 0.25'
      WHEN ANY(ARRAY_MAX(probabilities) = 0) THEN 'have only zero scores'
    END AS problem
  FROM dated
  GROUP BY user_id, read_day
)

-- In an array, a null id is counted too.
SELECT problem, COUNT(DISTINCT ARRAY(user_id)) AS users, LEFT(MIN(user_id), 40) AS example
FROM users
WHERE problem IS NOT NULL
GROUP BY problem
ORDER BY users DESC, problem
