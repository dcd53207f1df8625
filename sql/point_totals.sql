-- An experiment's metrics and what the caps took, for each point and `step`, which is a day or a period.
-- The result does not grow with the number of users.
SELECT
  is_new,
  step,
  point,
  SUM(counted_clicks) AS clicks,
  SUM(counted_seconds) AS seconds,
  COUNT_IF(days_with_a_click) AS days_with_a_click,
  COUNT_IF(users_who_click) AS users_who_click,
  COUNT_IF(days_with_a_visit) AS days_with_a_visit,
  COUNT_IF(users_who_visit) AS users_who_visit,
  COUNT_IF(arrivals) AS arrivals,
  SUM(clicks - counted_clicks) AS clicks_taken,
  SUM(seconds - counted_seconds) AS seconds_taken
FROM {user_days}
GROUP BY is_new, step, point
