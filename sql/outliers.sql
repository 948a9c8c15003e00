-- Whether x lies strictly outside the fences of `iqr_fence`.
--
-- Example:
--     SELECT x, iqr_outlier(x) OVER () FROM (VALUES (3), (4), (5), (6), (40)) t(x)
CREATE MACRO iqr_outlier(x, k := 1.5, method := 'linear') AS iqr_outlier_apply(x, iqr_fence(x, k, method));

-- Winsorizes x: replaces the values in each tail with the bound that `winsor_fit` finds.
--
-- Example:
--     SELECT x, winsor(x, 0.2, 0.8) OVER () FROM (VALUES (-30), (4), (5), (6), (40)) t(x)
CREATE MACRO winsor(x, lower := 0.05, upper := 0.95, method := 'observed') AS
    winsor_apply(x, winsor_fit(x, lower, upper, method));

-- A row's distance from the centre under the sample covariance. It finds rows that are odd only in combination.
--
-- Example:
--     SELECT a, b, mahalanobis(struct_pack(a, b)) OVER ()
--     FROM (VALUES (1, 1), (2, 2), (3, 3), (4, 4), (1, 4)) t(a, b)
CREATE MACRO mahalanobis(columns) AS mahalanobis_apply("columns", duckstat_mahalanobis_fit("columns"));
