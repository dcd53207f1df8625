-- Everybody or, past :size users, a sample of about that many, drawn by activity: a user's clicks since :since.
-- `users` is how many users a row stands for, and `activity` how much of their activity.
WITH active AS (
  SELECT user_id, probabilities, GREATEST(COALESCE(SIZE(FILTER(time, t -> t >= :since)), 0), 1) AS activity
  FROM {scores}
  LEFT JOIN {sequences} USING (user_id)
),

chances AS (
  SELECT active.*, IF(everybody <= :size, 1D, LEAST(activity * :size / all_activity, 1D)) AS chance
  FROM active
  CROSS JOIN (SELECT COUNT(*) AS everybody, SUM(activity) AS all_activity FROM active)
)

SELECT user_id, probabilities, 1 / chance AS users, activity / chance AS activity
FROM chances
WHERE PMOD(XXHASH64(user_id), 1000000000) < chance * 1000000000
