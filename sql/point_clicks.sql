-- Clicks by day, point and token, of the {users} alone. Days are numbered from :first_day.
-- The result does not grow with the number of users.
SELECT DATEDIFF(TO_DATE(TIMESTAMP_MILLIS(time)), :first_day) AS day, point, token, COUNT(*) AS clicks
FROM {clicks}
JOIN (SELECT DISTINCT user_id, point FROM {users}) USING (user_id)
WHERE TO_DATE(TIMESTAMP_MILLIS(time)) >= :first_day
GROUP BY 1, 2, 3
