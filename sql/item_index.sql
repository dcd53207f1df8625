-- A row for each item of the table as it is now, or of the {earlier} index, by a hash of its id.
-- `modality` is spelled as tokens are, and is null for an item that is gone. `is_ambiguous` marks one that has two.
-- `is_altered` marks an earlier item that is gone or has another modality. Malformed lines are counted under no key.
WITH now_and_earlier AS (
  SELECT
    IF(malformed, NULL, XXHASH64(item_id)) AS item_key,
    IF(malformed, NULL, TRANSLATE(LOWER(TRIM(modality)), ' -', '__')) AS modality,
    CAST(NULL AS STRING) AS earlier,
    malformed
  FROM {items}
  WHERE malformed OR (item_id IS NOT NULL AND modality IS NOT NULL)
  UNION ALL
  SELECT item_key, NULL, modality, FALSE
  FROM {earlier}
),

grouped AS (
  SELECT
    item_key, MIN(modality) AS modality, MAX(modality) AS other, MIN(earlier) AS earlier, COUNT_IF(malformed) AS malformed
  FROM (SELECT * FROM now_and_earlier DISTRIBUTE BY item_key) -- nearly all differ, so none is grouped before that
  GROUP BY item_key
)

SELECT
  item_key,
  modality,
  COALESCE(modality != other, FALSE) AS is_ambiguous,
  earlier IS NOT NULL AND earlier IS DISTINCT FROM modality AS is_altered,
  malformed
FROM grouped
