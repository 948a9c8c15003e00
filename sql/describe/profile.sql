-- One row for each column of a table, view or file, of whatever type.
--
-- Numbers get the fields of `summary_stats` and `n_outliers`, the count outside the IQR fences. Dates get `earliest` and
-- `latest`. `top` is the most frequent value as text; of several, the first in order. All counts are exact.
--
-- Text is profiled as numbers if `to_number` takes all of it, and likewise as dates, such as `11 Jun 2024`. Marks such as
-- `NA` then count as missing, and `column_type` says so. Digits with a leading zero stay text. Unless `decimal` names
-- the decimal mark, it is a point wherever that can be. A CSV file's empty rows and empty unnamed columns are left out.
--
-- Example:
--     CREATE OR REPLACE TEMP TABLE pets AS FROM (VALUES ('cat', '4'), ('cat', '5'), ('dog', 'NA')) t(kind, kg);
--     SELECT column_name, column_type, n, n_missing, n_distinct, mean, top FROM profile('pets')
CREATE MACRO profile(source, decimal := NULL) AS TABLE
    WITH duckstat_header AS MATERIALIZED (FROM duckstat_header_of_years(duckstat_start_of(source, "decimal")))
    SELECT
        coalesce((SELECT map(list(column_name), list(name)) FROM duckstat_header)[p.column_name], p.column_name)
            AS column_name,
        c.type || coalesce(' (' || c.labels[4] || ')', '') AS column_type,
        c.figures['n']::BIGINT AS n, c.figures['n_missing']::BIGINT AS n_missing,
        c.figures['n_distinct']::BIGINT AS n_distinct,
        c.figures['mean'] AS mean, c.figures['sd'] AS sd, c.figures['variance'] AS variance,
        c.figures['min'] AS min, c.figures['q1'] AS q1, c.figures['median'] AS median, c.figures['q3'] AS q3,
        c.figures['max'] AS max, c.figures['iqr'] AS iqr, c.figures['range'] AS range,
        c.figures['skewness'] AS skewness, c.figures['kurtosis'] AS kurtosis,
        c.figures['n_outliers']::BIGINT AS n_outliers, c.labels[1] AS top, c.figures['top_count']::BIGINT AS top_count,
        c.labels[2] AS earliest, c.labels[3] AS latest
    FROM (SELECT duckstat_profile_row(COLUMNS(*), "decimal") FROM query(duckstat_rows_of(source, "decimal")))
    UNPIVOT (c FOR column_name IN (COLUMNS(*))) p
    WHERE NOT (duckstat_is_csv(source) AND c.figures['n'] = 0 AND regexp_full_match(p.column_name, 'column\d+'));

-- Whether a name is that of a CSV file.
CREATE MACRO duckstat_is_csv(source) AS regexp_matches(source::VARCHAR, '(?i)\.[ct]sv(\.gz|\.zst)?$');

-- The start of a query for a CSV file, up to its last option. `.tsv` means tabs.
CREATE MACRO duckstat_csv_reader(source, mark) AS
    'FROM read_csv(' || duckstat_quoted(source) || ', union_by_name = true'
    || if(regexp_matches(source::VARCHAR, '(?i)\.tsv(\.gz|\.zst)?$'), ', delim = ''\t''', '')
    || if(mark IS NULL, '', ', decimal_separator = ' || duckstat_quoted(mark));

-- The query for the start of a CSV file, as text.
CREATE MACRO duckstat_start_of(source, mark) AS
    if(duckstat_is_csv(source), duckstat_csv_reader(source, mark) || ', all_varchar = true)', 'SELECT NULL AS nothing');

-- The query for the rows of a table or a file. A CSV file's types are found from all of it.
CREATE MACRO duckstat_rows_of(source, mark) AS CASE
    WHEN duckstat_is_csv(source) THEN
        duckstat_csv_reader(source, mark) || $$, sample_size = -1) duckstat_row
        WHERE (concat(*COLUMNS(*)) <> '' OR len(struct_keys(duckstat_row)) = 1)
            AND replace(concat(*COLUMNS(*)), '.0', '') IS DISTINCT FROM
                (SELECT replace(string_agg(name, '' ORDER BY place), '.0', '') FROM duckstat_header)$$
    ELSE 'FROM query_table(' || duckstat_quoted(source) || ')'
END;

-- DuckDB takes a header such as `country,2023,2024` for a row. If it did so in this query, each column's true name.
-- That is where the first row's numbers are all years, and those below them are not.
CREATE MACRO duckstat_header_of_years(start) AS TABLE
    WITH cells AS (
        SELECT *, regexp_full_match(cell, '(18|19|20)\d\d') AS is_year, TRY_CAST(cell AS DOUBLE) NOTNULL AS is_number
        FROM (SELECT row_number() OVER () AS duckstat_line, COLUMNS(*)::VARCHAR FROM (FROM query(start) LIMIT 100))
        UNPIVOT INCLUDE NULLS (cell FOR column_name IN (COLUMNS(* EXCLUDE duckstat_line)))
    ),
    first_line AS (FROM cells WHERE duckstat_line = 1)
    SELECT column_name, TRY_CAST(column_name[7:] AS INTEGER) AS place, cell AS name
    FROM first_line
    WHERE NOT EXISTS (FROM first_line WHERE NOT regexp_full_match(column_name, 'column\d+') OR is_number AND NOT is_year)
        AND EXISTS (FROM cells WHERE NOT is_year AND column_name IN (SELECT column_name FROM first_line WHERE is_year));

-- A text as SQL writes it.
CREATE MACRO duckstat_quoted(text) AS '''' || replace(text::VARCHAR, '''', '''''') || '''';

-- The profile of one column, in a type that is the same for all columns.
CREATE MACRO duckstat_profile_row(x, mark) AS {
    type: typeof(any_value(x)),
    figures: duckstat_profile_of(x, mark).figures,
    labels: duckstat_profile_of(x, mark).labels::VARCHAR[]
};

-- The profile of one column. Only what is not a plain number is turned into text.
CREATE MACRO duckstat_profile_of(x, mark) AS duckstat_profile(
    x, x, CASE WHEN typeof(x) = 'BIGNUM' OR NOT can_cast_implicitly(x, 0::DOUBLE) THEN x::VARCHAR END, NULL,
    typeof(x) = 'VARCHAR', mark
);
