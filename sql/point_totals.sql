-- An experiment's metrics for each period and point. The result does not grow with the number of users.
SELECT
  period,
  point,
  SUM(clicks) AS clicks,
  SUM(seconds) AS seconds,
  SUM(days_with_a_click) AS days_with_a_click,
  COUNT(*) AS users_who_click
FROM {users}
GROUP BY period, point
