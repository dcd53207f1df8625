-- What each user did in each period, for the users who clicked in period 0, the pre-period.
-- :periods has the period of each day from :first_day on, or -1 for a day that is left out.
WITH dated AS (
  SELECT user_id, duration, DATEDIFF(TO_DATE(TIMESTAMP_MILLIS(time)), :first_day) AS day
  FROM {clicks}
),

by_period AS (
  SELECT
    user_id,
    GET(:periods, day) AS period,
    COUNT(*) AS clicks,
    COALESCE(SUM(duration), 0) AS seconds,
    COUNT(DISTINCT day) AS days_with_a_click
  FROM dated
  WHERE GET(:periods, day) >= 0
  GROUP BY 1, 2
),

marked AS (
  SELECT *, MIN(period) OVER (PARTITION BY user_id) AS first_period
  FROM by_period
)

-- Whether a new user shows up at all can depend on their arm, so they cannot be compared.
SELECT user_id, period, clicks, seconds, days_with_a_click
FROM marked
WHERE first_period = 0
