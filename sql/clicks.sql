-- Every row of the log, with its token, its hash and, for a bad row, the problem and the value that caused it.
-- :tokens maps a modality to its token, or to -1 if its rows are ignored. :names has each token's name.
-- :blanks are the words for a missing duration.
-- unknown_item is set where the items table lacks the row's item. The modality is then that of items.unknown, or null.
WITH parsed AS (
  SELECT
    *,
    -- The plain spelling first, which spares nearly every row the text functions.
    COALESCE(
      TRY_ELEMENT_AT(:tokens, modality), TRY_ELEMENT_AT(:tokens, TRANSLATE(LOWER(TRIM(modality)), ' -', '__'))
    ) AS token,
    -- The years 1900 to 9999
    IF(time BETWEEN -2208988800000 AND 253402128000000, time, NULL) AS readable_time
  FROM {log}
),

judged AS (
  SELECT
    *,
    IF(duration BETWEEN 0 AND :longest_duration, duration, NULL) AS seconds,
    CASE
      WHEN malformed THEN 'malformed_line'
      WHEN user_id IS NULL OR TRIM(user_id) = '' THEN 'missing_user'
      -- U+FFFD stands for bytes that were not UTF-8.
      WHEN CONTAINS(user_id, '\uFFFD') OR CONTAINS(modality, '\uFFFD') THEN 'not_text'
      WHEN user_is_nested THEN 'nested_user_id'
      WHEN OCTET_LENGTH(user_id) > :longest_user_id THEN 'long_user_id'
      WHEN readable_time IS NULL THEN 'unreadable_time'
      WHEN token IS NULL AND unknown_item IS NOT NULL THEN 'unknown_item'
      WHEN token IS NULL THEN 'unknown_modality'
      WHEN duration IS NULL AND NOT ARRAY_CONTAINS(:blanks, LOWER(TRIM(duration_text))) THEN 'unreadable_duration'
    END AS problem
  FROM parsed
  -- Spark drops the test, and its second lookup of each modality, if none is ignored.
  WHERE NOT ARRAY_CONTAINS(MAP_VALUES(:tokens), -1) OR token IS DISTINCT FROM -1
)

SELECT
  partition_day,
  user_id,
  readable_time AS time,
  CAST(token AS TINYINT) AS token,
  seconds AS duration,
  NANVL(duration, NULL) AS stated_duration,
  NULLIF(item_id, '') IS NOT NULL AS has_item,
  -- The modality's name, since its number changes when another is added.
  XXHASH64(user_id, time, GET(:names, token), COALESCE(item_id, ''), COALESCE(seconds, -1F)) AS row_hash,
  problem,
  CASE problem
    WHEN 'unreadable_time' THEN time_text
    WHEN 'not_text' THEN IF(CONTAINS(user_id, '\uFFFD'), user_id, modality)
    WHEN 'unknown_item' THEN item_id
    WHEN 'unknown_modality' THEN modality
    WHEN 'unreadable_duration' THEN duration_text
    ELSE user_id
  END AS bad_value,
  file,
  odd_id,
  unknown_item,
  item_id_found,
  duration_found,
  context
FROM judged
