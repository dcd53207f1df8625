-- What all users together were shown and clicked, by day and token.
SELECT day, token, SUM(shown) AS shown, SUM(clicked) AS clicked
FROM (SELECT INLINE(ARRAYS_ZIP(day, token, shown, clicked)) FROM {exposures})
GROUP BY day, token
