-- What each user was shown and clicked, by day and token. The :counted days come from the logs, and the :kept days
-- from {earlier}. Days are numbered from 1970.
WITH events AS (
  SELECT user_id, time, token, 1 AS shown, 0 AS clicked FROM {impressions}
  UNION ALL
  SELECT user_id, time, token, 0 AS shown, 1 AS clicked FROM {clicks}
),

counted AS (
  SELECT
    user_id,
    UNIX_DATE(TO_DATE(TIMESTAMP_MILLIS(time))) AS day,
    token,
    CAST(SUM(shown) AS INT) AS shown,
    CAST(SUM(clicked) AS INT) AS clicked
  FROM events
  GROUP BY 1, 2, 3
),

with_day_total AS (
  SELECT *, SUM(shown) OVER (PARTITION BY user_id, day) AS shown_that_day
  FROM counted
  WHERE ARRAY_CONTAINS(:counted, day)
),

entries AS (
  -- Where impressions are logged for only some users or days, the other clicks would inflate the rates.
  SELECT user_id, ARRAY(STRUCT(day, token, shown, clicked)) AS entries
  FROM with_day_total
  WHERE shown_that_day > 0
  UNION ALL
  SELECT user_id, FILTER(ARRAYS_ZIP(day, token, shown, clicked), entry -> ARRAY_CONTAINS(:kept, entry.day))
  FROM {earlier}
),

by_user AS (
  SELECT user_id, SORT_ARRAY(FLATTEN(COLLECT_LIST(entries))) AS entries
  FROM entries
  GROUP BY user_id
)

SELECT user_id, entries.day, entries.token, entries.shown, entries.clicked
FROM by_user
WHERE SIZE(entries) > 0
