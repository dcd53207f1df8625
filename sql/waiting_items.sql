-- The unknown items that each partition's rows wait for, but no more than :most of them. {counts} is sql/row_counts.sql.
WITH numbered AS (
  SELECT partition_day, unknown_item, ROW_NUMBER() OVER (PARTITION BY partition_day ORDER BY unknown_item) AS place
  FROM (SELECT DISTINCT partition_day, unknown_item FROM {counts} WHERE unknown_item IS NOT NULL)
)

SELECT partition_day, SORT_ARRAY(COLLECT_LIST(unknown_item)) AS items
FROM numbered
WHERE place <= :most
GROUP BY partition_day
