-- How many standard deviations x lies from the mean. NULL where the values do not vary.
--
-- Example:
--     SELECT x, zscore(x) OVER () FROM (VALUES (2), (4), (4), (6), (9)) t(x)
CREATE MACRO zscore(x, ddof := 0) AS zscore_apply(x, zscore_fit(x, ddof));
