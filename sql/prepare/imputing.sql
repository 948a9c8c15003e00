-- Fills NULL and NaN with the value of a stored `impute_fit`.
--
-- Example:
--     SELECT impute_apply('NaN'::DOUBLE, {value: 2.5})
CREATE MACRO impute_apply(x, fit) AS coalesce(
    CASE WHEN typeof(x) IN ('FLOAT', 'DOUBLE') THEN cast_to_type(duckstat_nan_to_null(TRY_CAST(x AS DOUBLE)), x) ELSE x END,
    fit['value']
);
