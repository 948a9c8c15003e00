-- One row for each column of a table, view or file, of whatever type.
--
-- Numbers get the fields of `summary_stats` and `n_outliers`, the count outside the IQR fences. Dates get `earliest` and
-- `latest`. `top` is the most frequent value as text; of several, the first in order. All counts are exact.
--
-- Text is profiled as numbers if `to_number` takes all of it, and likewise as dates, such as `11 Jun 2024`. Marks such as
-- `NA` then count as missing, and `column_type` says so. Digits with a leading zero stay text. Without `decimal`, a point
-- is tried as the decimal mark, and then a comma. Dates such as `01/02/2024`, whose day may be the month, stay text. A
-- VARIANT is profiled as its text.
--
-- A CSV file is read as [the command](../command-line.md#profiling-a-file) reads it, and so is a folder if its name has
-- a slash, as in `'sales/'`. If a line at either end may or may not be data, such as a total, an error names it. Set
-- `odd_lines` to `'drop'` or `'keep'`.
--
-- Example:
--     CREATE OR REPLACE TEMP TABLE pets AS FROM (VALUES ('cat', '4'), ('cat', '5'), ('dog', 'NA')) t(kind, kg);
--     SELECT column_name, column_type, n, n_missing, n_distinct, mean, top FROM profile('pets')
CREATE MACRO profile(source, decimal := NULL, odd_lines := NULL) AS TABLE
    SELECT
        column_name, c.type || coalesce(' (' || c.labels[4] || ')', '') AS column_type,
        c.figures['n']::BIGINT AS n, c.figures['n_missing']::BIGINT AS n_missing,
        c.figures['n_distinct']::BIGINT AS n_distinct,
        c.figures['mean'] AS mean, c.figures['sd'] AS sd, c.figures['variance'] AS variance,
        c.figures['min'] AS min, c.figures['q1'] AS q1, c.figures['median'] AS median, c.figures['q3'] AS q3,
        c.figures['max'] AS max, c.figures['iqr'] AS iqr, c.figures['range'] AS range,
        c.figures['skewness'] AS skewness, c.figures['kurtosis'] AS kurtosis,
        c.figures['n_outliers']::BIGINT AS n_outliers, c.labels[1] AS top, c.figures['top_count']::BIGINT AS top_count,
        c.labels[2] AS earliest, c.labels[3] AS latest
    FROM (
        SELECT duckstat_profile_row(COLUMNS(*), "decimal")
        FROM query(duckstat_profile_source(source, "decimal", odd_lines))
    )
    UNPIVOT (c FOR column_name IN (COLUMNS(*)));

-- The profile of one column, in a type that is the same for all columns. Its `labels` are the most frequent value, the
-- earliest, the latest, and what its text holds.
CREATE MACRO duckstat_profile_row(x, mark) AS {
    type: typeof(any_value(x)),
    figures: duckstat_profile_of(x, mark).figures,
    labels: CASE WHEN typeof(any_value(x)) = 'TIMESTAMPTZ_NS'
        THEN [duckstat_profile_of(x, mark).labels[1]::VARCHAR, min(x)::VARCHAR, max(x)::VARCHAR]
        ELSE duckstat_profile_of(x, mark).labels::VARCHAR[]
    END
};

-- The profile of one column. Only what is not a plain number is turned into text.
CREATE MACRO duckstat_profile_of(x, mark) AS duckstat_profile(
    x, x, CASE WHEN typeof(x) IN ('BIGNUM', 'VARIANT') OR NOT can_cast_implicitly(x, 0::DOUBLE) THEN x::VARCHAR END, NULL,
    is_text := typeof(x) IN ('VARCHAR', 'VARIANT'), decimal := mark
);
