-- An existing system's shares for each test case: those of the case's day, or else those for every day.
-- `place` is the case's index.
SELECT cases.place, MAX_BY(shares.probabilities, shares.day IS NOT NULL) AS probabilities
FROM {cases} AS cases
JOIN {shares} AS shares
  ON cases.user_id = shares.user_id AND (shares.day IS NULL OR UNIX_DATE(CAST(shares.day AS DATE)) = cases.day)
GROUP BY cases.place
