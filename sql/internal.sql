-- A value as DOUBLE, with NULL in place of NaN.
CREATE MACRO duckstat_number(x) AS nullif(x::DOUBLE, 'NaN'::DOUBLE);

-- (x - center) / scale, or NULL where that is undefined.
CREATE MACRO duckstat_rescale(x, center, scale) AS
    duckstat_number((x::DOUBLE - center) / nullif(scale, 0));
