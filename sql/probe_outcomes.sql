-- For each row of {versions}: what the user did while that day's probes were live, and on the :usual_days before it.
-- Days are numbered from :first_day. Day i's probes were live from :starts[i] up to :ends[i].
WITH dated AS (
  SELECT
    user_id, time, DATEDIFF(TO_DATE(TIMESTAMP_MILLIS(time)), :first_day) AS day,
    BIGINT(1000 * IF(duration IS NULL, :means[token], LEAST(duration, :caps[token]))) AS ms
  FROM {clicks}
),

daily AS (
  SELECT
    user_id, day, COUNT(*) AS clicks, ROUND(SUM(ms) / 1000) AS seconds,
    COUNT_IF(is_live) AS live_clicks, ROUND(SUM(IF(is_live, ms, 0)) / 1000) AS live_seconds
  FROM (SELECT *, time >= :starts[day] AND time < :ends[day] AS is_live FROM dated)
  GROUP BY user_id, day
),

-- So that one crawler cannot decide a move. A lower cap would shrink the effects.
most AS (
  SELECT day, ROUND(PERCENTILE(clicks, 0.999)) AS most_clicks, ROUND(PERCENTILE(seconds, 0.999)) AS most_seconds
  FROM daily
  GROUP BY day
),

by_user AS (
  SELECT /*+ BROADCAST(most) */
    user_id,
    COLLECT_LIST(STRUCT(
      day, LEAST(live_clicks, most_clicks) AS clicks, LEAST(live_seconds, most_seconds) AS seconds,
      LEAST(clicks, most_clicks) AS usual_clicks, LEAST(seconds, most_seconds) AS usual_seconds
    )) AS days
  FROM daily
  JOIN most USING (day)
  GROUP BY user_id
),

joined AS (
  SELECT
    versions.day, arm, probe, shares,
    GET(FILTER(days, own -> own.day = versions.day), 0) AS today,
    FILTER(days, own -> versions.day - own.day BETWEEN 1 AND :usual_days) AS before
  FROM {versions} AS versions
  LEFT JOIN by_user USING (user_id)
)

SELECT
  day, arm, probe, shares,
  COALESCE(today.clicks, 0) AS clicks,
  COALESCE(today.seconds, 0) AS seconds,
  COALESCE(AGGREGATE(before.usual_clicks, 0D, (total, one) -> total + one), 0) AS usual_clicks,
  COALESCE(AGGREGATE(before.usual_seconds, 0D, (total, one) -> total + one), 0) AS usual_seconds
FROM joined
