-- The good clicks, and a row for each day on which a user was shown anything. Days are numbered from :first_day.
-- Rows of one user, day and token repeat a click if they have the same `identity`. That is null where none can.
-- :may_repeat has a 1 for each day on which the log has repeats.
WITH clicks AS (
  SELECT *, DATEDIFF(TO_DATE(TIMESTAMP_MILLIS(time)), :first_day) AS day
  FROM {clicks}
  WHERE problem IS NULL
),

visits AS (
  SELECT DISTINCT user_id, DATEDIFF(TO_DATE(TIMESTAMP_MILLIS(time)), :first_day) AS day
  FROM {impressions}
  WHERE problem IS NULL
)

SELECT user_id, day, token, context, IF(has_item AND GET(:may_repeat, day) = 1, row_hash, NULL) AS identity, duration
FROM clicks
UNION ALL
SELECT user_id, day, NULL, NULL, NULL, NULL
FROM visits
