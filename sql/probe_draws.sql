-- Draws a :share of the users, and for each of them one of the :moves. The others get -1. The :salt changes daily.
SELECT
  *,
  IF(PMOD(XXHASH64(:salt, user_id), 1000000000) < :share * 1e9, INT(PMOD(XXHASH64(:salt, user_id, 1), :moves)), -1) AS probe
FROM {users}
