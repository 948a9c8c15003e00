-- The position of x, from 0, among the distinct labels in order.
--
-- Example:
--     SELECT x, label_encode(x) OVER () FROM unnest(['tea', 'milk', 'tea', 'coffee']) t(x)
CREATE MACRO label_encode(x) AS label_encode_apply(x, duckstat_label_encode_fit(x));

-- A list with an indicator for each distinct label, in order.
--
-- Example:
--     SELECT x, one_hot(x, coding := 'effect') OVER () FROM unnest(['tea', 'milk', 'coffee']) t(x)
CREATE MACRO one_hot(x, coding := 'one_hot') AS one_hot_apply(x, duckstat_one_hot_fit(x, coding));

-- The bin of x, from 0, among bins of equal count or of equal width.
--
-- Example:
--     SELECT x, discretize(x, 2, 'uniform') OVER () FROM (VALUES (1), (2), (3), (10)) t(x)
CREATE MACRO discretize(x, bins, method := 'quantile') AS
    discretize_apply(x, duckstat_discretize_fit(x, bins, method));
