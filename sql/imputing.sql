-- Fills NULL and NaN with the mean, the median or the mode. With `'mode'`, x may be any label and keeps its type.
--
-- Example:
--     SELECT x, impute(x, 'median') OVER () FROM (VALUES (1), (NULL), (2), (9)) t(x)
CREATE MACRO impute(x, method := 'mean') AS impute_apply(x, impute_fit(x, method));

-- Fills NULL and NaN with the value of a stored `impute_fit`.
--
-- Example:
--     SELECT impute_apply('NaN'::DOUBLE, {value: 2.5})
CREATE MACRO impute_apply(x, fit) AS
    CASE WHEN x IS NULL OR (typeof(x) IN ('FLOAT', 'DOUBLE') AND isnan(TRY_CAST(x AS DOUBLE)))
        THEN fit['value']
        ELSE x
    END;
