-- The clicks and seconds of each period and point, by slot and by context. A day's parts shrink with its cap.
-- :slots has each token's `part`, or -1. :values has that of each value of a context, by "PLACE=VALUE".
-- It has no WITH, under which Spark would not recognise the cached table, and would read the log again.
SELECT
  IF(place = 0, GET(:slots, one.token), TRY_ELEMENT_AT(:values, CONCAT(place - 1, '=', value))) AS part,
  period,
  point,
  SUM(one.clicks * counted_clicks / clicks) AS clicks,
  SUM(IF(seconds > 0, one.seconds * counted_seconds / seconds, 0)) AS seconds
FROM {user_days}
LATERAL VIEW EXPLODE(parts) AS one
LATERAL VIEW POSEXPLODE(CONCAT(ARRAY('the slot'), one.context, traits)) AS place, value
GROUP BY 1, 2, 3
HAVING part >= 0
