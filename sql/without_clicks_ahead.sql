-- The events, less those that were in the log at their user's erasure but are dated later.
-- Ids are hashed as in sql/without_erased.sql, and only where the time matches.
SELECT /*+ BROADCAST(ahead) */ events.*
FROM {events} AS events
LEFT ANTI JOIN {ahead} AS ahead
  ON ahead.time = events.time
  AND STARTSWITH(ahead.user_hash, SHA2(CONCAT(:key, events.user_id, :suffix), 256)) -- with =, it would hash every row
