-- The users' days, with what their clicks and seconds count for under each day's caps.
SELECT
  *,
  LEAST(clicks, GET(:click_caps, day)) AS counted_clicks,
  LEAST(seconds, GET(:second_caps, day)) AS counted_seconds
FROM {user_days}
