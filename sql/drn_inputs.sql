-- What DRN decides from. `luck` is uniform in [0, 1), and stays the same through all the rounds that serve one :day.
SELECT user_id, token, time, duration, probabilities, PMOD(XXHASH64(user_id, :day), 1000000) / 1000000 AS luck
FROM {scores}
JOIN {sequences} USING (user_id)
