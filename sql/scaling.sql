-- How many standard deviations x lies from the mean. NULL where the values do not vary.
--
-- Example:
--     SELECT x, zscore(x) OVER () FROM (VALUES (2), (4), (4), (6), (9)) t(x)
CREATE MACRO zscore(x, ddof := 0) AS zscore_apply(x, zscore_fit(x, ddof));

-- Maps the least value to 0 and the greatest to 1. NULL where the values do not vary.
--
-- Example:
--     SELECT x, minmax(x) OVER () FROM (VALUES (2), (4), (10)) t(x)
CREATE MACRO minmax(x) AS minmax_apply(x, minmax_fit(x));

-- How many interquartile ranges x lies from the median.
--
-- Example:
--     SELECT x, robust_scale(x) OVER () FROM (VALUES (1), (2), (4), (7), (90)) t(x)
CREATE MACRO robust_scale(x) AS robust_scale_apply(x, robust_scale_fit(x));

-- A z-score from the median and the scaled median absolute deviation, which outliers cannot inflate.
--
-- Example:
--     SELECT x, robust_zscore(x) OVER () FROM (VALUES (1), (2), (4), (7), (90)) t(x)
CREATE MACRO robust_zscore(x) AS robust_zscore_apply(x, robust_zscore_fit(x));
