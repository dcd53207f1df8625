-- What each user did on each day, from the rows of sql/user_events.sql. `parts` has it by token and context.
-- :periods has the period of each day: 0 before the experiment, and -1 for a day that is left out.
WITH without_repeats AS (
  SELECT
    user_id, day, token, context,
    IF(identity IS NULL, COUNT(token), 1) AS clicks,
    -- As whole milliseconds, whose sum does not depend on the order.
    COALESCE(IF(identity IS NULL, SUM(BIGINT(duration * 1000D)), MAX(BIGINT(duration * 1000D))), 0) AS ms
  FROM {events}
  GROUP BY user_id, day, token, context, identity
),

parts AS (
  SELECT user_id, day, token, context, SUM(clicks) AS clicks, SUM(ms) AS ms
  FROM without_repeats
  GROUP BY user_id, day, token, context
),

days AS (
  SELECT
    user_id,
    day,
    GET(:periods, day) AS period,
    SUM(clicks) AS clicks,
    SUM(ms) / 1000D AS seconds,
    MAX(token IS NULL) AS visited,
    COLLECT_LIST(IF(token IS NULL, NULL, STRUCT(token, context, clicks, ms / 1000D AS seconds))) AS parts
  FROM parts
  GROUP BY user_id, day
),

with_past AS (
  SELECT
    *,
    COALESCE(MIN(IF(clicks > 0, period, NULL)) OVER earlier, IF(clicks > 0, period, NULL), 1) > 0 AS is_new,
    COALESCE(MAX(IF(clicks > 0, period, NULL)) OVER earlier, -1) AS last_clicked,
    COALESCE(MAX(IF(visited, period, NULL)) OVER earlier, -1) AS last_visited
  FROM days
  WHERE period >= 0
  WINDOW earlier AS (PARTITION BY user_id ORDER BY period, day ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)

SELECT
  user_id,
  day,
  period,
  is_new,
  clicks,
  seconds,
  clicks > 0 AS days_with_a_click,
  clicks > 0 AND last_clicked < period AS users_who_click,
  visited AS days_with_a_visit,
  visited AND last_visited < period AS users_who_visit,
  clicks > 0 AND period > 0 AND last_clicked <= 0 AS arrivals,  -- the first click since the start
  parts
FROM with_past
