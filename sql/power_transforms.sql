-- The Box-Cox transform, for values above 0.
--
-- Example:
--     SELECT x, boxcox(x) OVER () FROM (VALUES (1), (2), (3), (7), (40)) t(x)
CREATE MACRO boxcox(x) AS boxcox_apply(x, boxcox_fit(x));

-- The Yeo-Johnson transform, for values of any sign.
--
-- Example:
--     SELECT x, yeo_johnson(x) OVER () FROM (VALUES (-1), (0), (3), (7), (40)) t(x)
CREATE MACRO yeo_johnson(x) AS yeo_johnson_apply(x, yeo_johnson_fit(x));
