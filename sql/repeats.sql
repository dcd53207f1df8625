-- The repeats of sql/repeated_rows.sql by local day, token and hour.
SELECT
  CAST(TO_DATE(TIMESTAMP_MILLIS(time)) AS STRING) AS day,
  token,
  HOUR(TIMESTAMP_MILLIS(time)) AS hour,
  SUM(repeats) AS clicks
FROM {repeated}
GROUP BY 1, 2, 3
