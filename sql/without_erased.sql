-- The events, less each erased user's from before their erasure. The list has ids only as hashes keyed by :key.
-- No event from :latest on, the instant of the last erasure, needs its id hashed. :suffix gives another spelling of the ids.
SELECT /*+ BROADCAST(erased) */ events.*
FROM {events} AS events
LEFT ANTI JOIN {erased} AS erased
  ON erased.user_hash = IF(events.time < :latest, SHA2(CONCAT(:key, events.user_id, :suffix), 256), '')
  AND events.time < erased.erased_at
