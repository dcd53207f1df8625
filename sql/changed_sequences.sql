-- Each sequence with its hash, and its earlier probabilities if it has not changed since they were computed.
WITH hashed AS (
  SELECT user_id, token, time, duration, change, XXHASH64(row_hash) AS sequence_hash
  FROM {sequences}
)

SELECT hashed.*, earlier.probabilities
FROM hashed
LEFT JOIN {earlier} AS earlier USING (user_id, sequence_hash)
