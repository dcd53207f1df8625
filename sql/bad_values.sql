-- The commonest values behind :problem, each with a file that has it, for an error message.
SELECT LEFT(COALESCE(bad_value, ''), 40) AS value, COUNT(*) AS rows, MIN(file) AS file
FROM {clicks}
WHERE
  problem = :problem
  AND COALESCE(TO_DATE(TIMESTAMP_MILLIS(time)), partition_day, :last_day) BETWEEN :first_day AND :last_day
GROUP BY 1
ORDER BY rows DESC, value
LIMIT 3
