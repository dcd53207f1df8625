-- For each arm and slot: the mean share, and how many users' quotas are unfit to serve.
-- :floors and :caps run through the slots of one arm after another. An arm without a quota has one row, with no slot.
WITH users AS (
  SELECT
    arm,
    shares,
    counts,
    AGGREGATE(shares, 0, (total, share) -> total + share) AS share_sum,
    AGGREGATE(counts, 0, (total, count) -> total + count) AS count_sum
  FROM {quotas}
)

SELECT
  arm,
  slot,
  COUNT(*) AS users,
  SUM(share) / COUNT(*) AS share,
  COUNT_IF(slot IS NOT NULL AND share_sum != 10000) AS not_numbers,
  COUNT_IF(
    slot IS NOT NULL AND (
      count_sum != GET(:page_sizes, arm)
      OR counts[slot] NOT BETWEEN GET(:floors, arm * :slots + slot) AND GET(:caps, arm * :slots + slot)
    )
  ) AS rule_breaks
FROM users
LATERAL VIEW OUTER POSEXPLODE(shares) AS slot, share
GROUP BY arm, slot
ORDER BY arm, slot
