-- The sequences that sql/merge_sequences.sql may change: those of the {users}, those with a click that has expired
-- at :start, and, if days were read again for :everybody, those that reach into the time from :since to :until.
SELECT sequences.*
FROM {sequences} AS sequences
LEFT JOIN {users} AS users ON sequences.user_id = users.user_id
WHERE
  users.user_id IS NOT NULL
  OR GET(time, 0) < :start
  OR (:everybody AND GET(time, 0) < :until AND TRY_ELEMENT_AT(time, -1) >= :since)
