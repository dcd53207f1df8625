-- Rows by partition, local day and token or problem. The result does not grow with the number of users or files.
-- Only open files are counted one by one: those with rows between the cutoff and :end, the end of the cutoff's day.
WITH marked AS (
  SELECT
    *,
    BOOL_OR(after_cutoff AND quarter < :end) OVER (PARTITION BY partition_day, file) AS is_open,
    -- Another file has the very same rows in this quarter of an hour.
    ROW_NUMBER() OVER (PARTITION BY partition_day, quarter, hash_sum ORDER BY file) > 1 AS is_copy
  FROM (SELECT * FROM {counts} DISTRIBUTE BY partition_day) -- one shuffle for all the steps
),

hourly AS (
  SELECT
    partition_day,
    IF(is_open, COALESCE(file, ''), NULL) AS open_file,
    TO_DATE(TIMESTAMP_MILLIS(quarter)) AS day,
    HOUR(TIMESTAMP_MILLIS(quarter)) AS hour,
    IF(problem IS NULL, token, NULL) AS token,
    after_cutoff, problem, odd_id,
    BOOL_OR(item_id_found) AS item_id_found,
    BOOL_OR(duration_found) AS duration_found,
    SUM(rows) AS rows,
    SUM(without_item) AS without_item,
    SUM(IF(unknown_item IS NULL, 0, rows)) AS unknown_items,
    SUM(IF(is_copy, without_item, 0)) AS copied,
    SUM(durations) AS durations,
    SUM(long_durations) AS long_durations,
    SUM(impossible_durations) AS impossible_durations,
    ARRAY(
      SUM(beyond[0]), SUM(beyond[1]), SUM(beyond[2]), SUM(beyond[3]), SUM(beyond[4]), SUM(beyond[5]), SUM(beyond[6])
    ) AS beyond,
    SUM(hash_sum) AS hash_sum,
    MIN(earliest) AS earliest,
    MAX(latest) AS latest
  FROM marked
  GROUP BY ALL
),

daily AS (
  SELECT
    partition_day, open_file, day, after_cutoff, problem, token, odd_id,
    BOOL_OR(item_id_found) AS item_id_found,
    BOOL_OR(duration_found) AS duration_found,
    SUM(rows) AS rows,
    SUM(without_item) AS without_item,
    SUM(unknown_items) AS unknown_items,
    SUM(copied) AS copied,
    SUM(durations) AS durations,
    SUM(long_durations) AS long_durations,
    SUM(impossible_durations) AS impossible_durations,
    ARRAY(
      SUM(beyond[0]), SUM(beyond[1]), SUM(beyond[2]), SUM(beyond[3]), SUM(beyond[4]), SUM(beyond[5]), SUM(beyond[6])
    ) AS beyond,
    SUM(hash_sum) AS hash_sum,
    MIN(earliest) AS earliest,
    MAX(latest) AS latest,
    MAP_FROM_ENTRIES(COLLECT_LIST(STRUCT(COALESCE(hour, 0), rows))) AS hours
  FROM hourly
  GROUP BY ALL
)

SELECT
  partition_day, open_file, CAST(day AS STRING) AS day, after_cutoff, problem, token, odd_id,
  item_id_found, duration_found, rows, without_item, hash_sum, earliest, latest,
  unknown_items, copied, durations, long_durations, impossible_durations, beyond,
  TRANSFORM(SEQUENCE(0, 23), hour -> COALESCE(hours[hour], 0)) AS by_hour
FROM daily
