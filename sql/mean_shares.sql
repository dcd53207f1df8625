-- The population's mean share of each slot, in ten-thousandths.
SELECT slot, SUM(share) / COUNT(*) AS share
FROM {quotas}
LATERAL VIEW POSEXPLODE(shares) AS slot, share
GROUP BY slot
ORDER BY slot
