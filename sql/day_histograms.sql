-- How many users had how many clicks and seconds on each day, in bins 1% wide. `value` is the largest in its bin.
SELECT day, metric, MAX(value) AS value, COUNT(*) AS users
FROM {user_days}
LATERAL VIEW STACK(2, 'clicks', DOUBLE(clicks), 'seconds', seconds) AS metric, value
WHERE value > 0
GROUP BY day, metric, CEIL(100 * LN(value))
