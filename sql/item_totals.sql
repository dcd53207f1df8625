-- What the rows of sql/item_index.sql add up to.
SELECT
  COUNT(modality) AS items,
  -- Half of each hash, so that the sum cannot overflow.
  SUM(SHIFTRIGHT(XXHASH64(item_key, modality), 32)) FILTER (WHERE modality IS NOT NULL) AS hash_sum,
  COUNT_IF(is_ambiguous) AS ambiguous,
  MIN(item_key) FILTER (WHERE is_ambiguous) AS ambiguous_key,
  COUNT_IF(is_altered) AS altered,
  COALESCE(SUM(malformed), 0) AS malformed
FROM {index}
