-- For each slot: the population's mean share, and how many users' quotas are unfit to serve.
WITH users AS (
  SELECT
    shares,
    counts,
    AGGREGATE(shares, 0, (total, share) -> total + share) AS share_sum,
    AGGREGATE(counts, 0, (total, count) -> total + count) AS count_sum
  FROM {quotas}
)

SELECT
  slot,
  COUNT(*) AS users,
  SUM(share) / COUNT(*) AS share,
  COUNT_IF(share_sum != 10000) AS not_numbers,
  COUNT_IF(count_sum != :page_size OR counts[slot] NOT BETWEEN GET(:floors, slot) AND GET(:caps, slot)) AS rule_breaks
FROM users
LATERAL VIEW POSEXPLODE(shares) AS slot, share
GROUP BY slot
ORDER BY slot
