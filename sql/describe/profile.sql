-- One row for each column of a table, view or file, of whatever type.
--
-- Numbers get the fields of `summary_stats` and `n_outliers`, the count outside the IQR fences. `top` is the most
-- frequent value as text; of several, the first in order. All counts are exact.
--
-- Example:
--     CREATE OR REPLACE TEMP TABLE pets AS FROM (VALUES ('cat', 4), ('cat', 5), ('dog', NULL)) t(kind, kg);
--     SELECT column_name, column_type, n, n_missing, n_distinct, mean, top FROM profile('pets')
CREATE MACRO profile(source) AS TABLE
    SELECT
        column_name, c.type AS column_type,
        c.figures['n']::BIGINT AS n, c.figures['n_missing']::BIGINT AS n_missing,
        c.figures['n_distinct']::BIGINT AS n_distinct,
        c.figures['mean'] AS mean, c.figures['sd'] AS sd, c.figures['variance'] AS variance,
        c.figures['min'] AS min, c.figures['q1'] AS q1, c.figures['median'] AS median, c.figures['q3'] AS q3,
        c.figures['max'] AS max, c.figures['iqr'] AS iqr, c.figures['range'] AS range,
        c.figures['skewness'] AS skewness, c.figures['kurtosis'] AS kurtosis,
        c.figures['n_outliers']::BIGINT AS n_outliers, c.top, c.figures['top_count']::BIGINT AS top_count
    FROM (SELECT duckstat_profile_row(COLUMNS(*)) FROM query_table(source))
    UNPIVOT (c FOR column_name IN (COLUMNS(*)));

-- The profile of one column, in a type that is the same for all columns.
CREATE MACRO duckstat_profile_row(x) AS {
    type: typeof(any_value(x)), figures: duckstat_profile_of(x).figures, top: duckstat_profile_of(x).top::VARCHAR
};

-- The profile of one column. Only what is not a plain number is turned into text.
CREATE MACRO duckstat_profile_of(x) AS duckstat_profile(
    x, x, CASE WHEN typeof(x) = 'BIGNUM' OR NOT can_cast_implicitly(x, 0::DOUBLE) THEN x::VARCHAR END, NULL
);
