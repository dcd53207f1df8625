-- Each user's point from 0 to 9,999 under :salt, as docs/key-format.md specifies it.
SELECT *, CAST(CAST(CONV(LEFT(SHA2(CONCAT(:salt, ':', user_id), 256), 8), 16, 10) AS BIGINT) % 10000 AS INT) AS point
FROM {users}
