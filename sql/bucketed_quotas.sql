-- Quotas with their Redis bucket, gathered into parts that one writer can publish alone.
WITH bucketed AS (
  SELECT *, CAST(CRC32(CAST(user_id AS BINARY)) % :buckets AS INT) AS bucket
  FROM {quotas}
)

SELECT *, CAST(bucket DIV :buckets_per_part AS INT) AS part
FROM bucketed
DISTRIBUTE BY part
