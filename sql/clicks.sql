-- Every row of the log, with its token, its hash and, for a bad row, the problem and the value that caused it.
-- :tokens maps a modality to its token, or to -1 if its rows are ignored.
WITH parsed AS (
  SELECT
    *,
    TRANSLATE(LOWER(TRIM(modality)), ' -', '__') AS token_name,
    TRY_ELEMENT_AT(:tokens, token_name) AS token,
    -- 12,5 has a decimal comma. 1,250 could be either, and stays unreadable.
    CASE
      WHEN duration NOT LIKE '%,%' THEN TRY_CAST(duration AS FLOAT)
      WHEN duration NOT RLIKE '^[1-9][0-9]?[0-9]?,[0-9][0-9][0-9]$' THEN TRY_CAST(REPLACE(duration, ',', '.') AS FLOAT)
    END AS number
  FROM {log}
),

judged AS (
  SELECT
    *,
    IF(number BETWEEN 0 AND 1e9, number, NULL) AS seconds,
    CASE
      WHEN malformed THEN 'malformed_line'
      -- U+FFFD stands for bytes that were not UTF-8.
      WHEN user_id IS NULL OR TRIM(user_id) = '' OR CONTAINS(user_id, '\uFFFD') THEN 'missing_user'
      -- The years 1900 to 9999
      WHEN time IS NULL OR time NOT BETWEEN -2208988800000 AND 253402128000000 THEN 'unreadable_time'
      WHEN token IS NULL THEN 'unknown_modality'
      WHEN number IS NULL AND LOWER(TRIM(duration)) NOT IN ('', 'null', 'none', 'na', 'n/a', '\\n', '-')
        THEN 'unreadable_duration'
    END AS problem
  FROM parsed
  WHERE token IS DISTINCT FROM -1
)

SELECT
  partition_day,
  user_id,
  IF(problem <=> 'unreadable_time', NULL, time) AS time,
  CAST(token AS TINYINT) AS token,
  seconds AS duration,
  NULLIF(item_id, '') IS NOT NULL AS has_item,
  -- The modality's name, since its number changes when another is added.
  XXHASH64(user_id, time, token_name, COALESCE(item_id, ''), COALESCE(seconds, -1F)) AS row_hash,
  problem,
  CASE problem
    WHEN 'unreadable_time' THEN time_text
    WHEN 'unknown_modality' THEN modality
    WHEN 'unreadable_duration' THEN duration
    ELSE user_id
  END AS bad_value
FROM judged
