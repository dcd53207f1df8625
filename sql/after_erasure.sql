-- The times of erased users' rows that are not before their erasure, by file. Ids are hashed as in sql/without_erased.sql.
-- :first is the instant of the earliest erasure.
SELECT /*+ BROADCAST(erased) */ erased.user_hash, erased.erased_at, clicks.file, SORT_ARRAY(COLLECT_SET(clicks.time)) AS times
FROM {clicks} AS clicks
JOIN {erased} AS erased
  ON erased.user_hash = SHA2(CONCAT(:key, clicks.user_id, :suffix), 256)
  AND clicks.time >= erased.erased_at
WHERE clicks.time >= :first
GROUP BY erased.user_hash, erased.erased_at, clicks.file
