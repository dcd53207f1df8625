-- The :most commonest values of each context since the start, which is named by its `place` in the list.
-- A value of under :fewest users is left out, since it could name one. It has no WITH, like sql/point_parts.sql.
SELECT place, value, users
FROM (
  SELECT
    place,
    value,
    COUNT(DISTINCT user_id) AS users,
    ROW_NUMBER() OVER (PARTITION BY place ORDER BY COUNT(DISTINCT user_id) DESC, value) AS rank
  FROM {user_days}
  LATERAL VIEW EXPLODE(parts) AS one
  LATERAL VIEW POSEXPLODE(CONCAT(one.context, traits)) AS place, value
  WHERE period > 0 AND OCTET_LENGTH(value) <= :longest
  GROUP BY place, value
)
WHERE rank <= :most AND users >= :fewest
ORDER BY place, rank
