-- Whether a row belongs to the test set. It depends only on the key's value and the seed, so a row keeps its side on
-- any machine and as data grows. A larger fraction only adds rows.
--
-- The draw is the first 13 hex digits of the MD5 of `test:SEED:KEY`, over 2^52. The key is spelled the same in any
-- type: 7.0 as 7, 1.50 as 1.5, and a TIMESTAMP at midnight as its DATE.
--
-- Example:
--     SELECT is_test(id) AS test, count(*) FROM range(1000) t(id) GROUP BY test ORDER BY test
CREATE MACRO is_test(key, fraction := 0.2, seed := 0) AS
    duckstat_is_test(duckstat_draw('test', key, seed), fraction, seed);

-- A row's cross-validation fold, from 0 to k - 1. It is as stable as `is_test`, and independent of it.
--
-- The draw is that of `is_test`, with `fold` in place of `test`.
--
-- Example:
--     SELECT kfold(id, 3) AS fold, count(*) FROM range(1000) t(id) GROUP BY fold ORDER BY fold
CREATE MACRO kfold(key, k := 5, seed := 0) AS duckstat_kfold(duckstat_draw('fold', key, seed), k, seed)::INTEGER;

-- A row's cross-validation fold, from 0 to k - 1, such that the folds share each stratum evenly. NULL is a stratum.
--
-- It deals the rows out in the order of `kfold`'s draws, so it is a window, and takes no OVER. Rows with one key and
-- stratum share a fold. Unlike in `kfold`, a new row may move others to another fold.
--
-- Example:
--     SELECT fold, count(*), count(*) FILTER (is_rare) AS rare
--     FROM (SELECT id < 6 AS is_rare, kfold_stratified(id, is_rare, 3) AS fold FROM range(90) t(id))
--     GROUP BY fold ORDER BY fold
CREATE MACRO kfold_stratified(key, stratum, k := 5, seed := 0) AS duckstat_kfold_stratified(
    CASE WHEN key IS NOT NULL THEN dense_rank() OVER (
        ORDER BY key IS NULL ASC, stratum ASC NULLS LAST, duckstat_draw('fold', key, seed) ASC
    ) END,
    stratum, k, seed
)::INTEGER;

-- A number from 0 up to 1 that is fixed by its arguments.
CREATE MACRO duckstat_draw(purpose, key, seed) AS
    ('0x' || md5(purpose || ':' || TRY_CAST(seed AS BIGINT) || ':' || duckstat_key_text(key))[:13])::BIGINT
        / 4503599627370496;

-- A key as text that depends on neither its type nor any setting.
CREATE MACRO duckstat_key_text(key) AS CASE
    WHEN typeof(key) = 'TIMESTAMP WITH TIME ZONE' THEN epoch_us(TRY_CAST(key AS TIMESTAMPTZ))::VARCHAR
    WHEN regexp_full_match(typeof(key), 'FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)') THEN duckstat_number_text(key::VARCHAR)
    WHEN regexp_matches(typeof(key), '\b(FLOAT|DOUBLE|DECIMAL|TIMESTAMP)') AND typeof(key) NOT LIKE 'ENUM(%'
        THEN duckstat_without_zeros(duckstat_text_in_utc(key))
    ELSE key::VARCHAR
END;

-- A whole number in digits, and any other as DuckDB spells a DOUBLE.
CREATE MACRO duckstat_number_text(text) AS coalesce(
    CASE WHEN TRY_CAST(text AS DOUBLE) % 1 = 0 THEN TRY_CAST(text AS HUGEINT)::VARCHAR END,
    TRY_CAST(text AS DOUBLE)::VARCHAR
);

-- A timestamp's or a tuple's text, without the time of each midnight or the trailing zeros of each number.
CREATE MACRO duckstat_without_zeros(text) AS regexp_replace(
    regexp_replace(text, '^([\d-]+) 00:00:00$|''([\d-]+) 00:00:00''', '\1\2', 'g'),
    '([ (\[]-?\d+)(?:\.0+|(\.\d*[1-9])0+)([,)\]}])', '\1\2\3', 'g'
);

-- A value as text, with each instant inside it spelled as in the time zone UTC.
CREATE MACRO duckstat_text_in_utc(value) AS CASE
    WHEN regexp_matches(typeof(value), 'TIMESTAMP WITH TIME ZONE|TIMESTAMPTZ') THEN array_to_string(
        list_transform(
            string_split(value::VARCHAR, ''''),
            lambda part: CASE
                WHEN regexp_full_match(part, '\d+-\d\d-\d\d( \(BC\))? [\d:.]+[+-][\d:]+')
                    THEN coalesce(make_timestamp(epoch_us(TRY_CAST(part AS TIMESTAMPTZ))) || '+00', part)
                ELSE part
            END
        ),
        ''''
    )
    ELSE value::VARCHAR
END;

-- A random sample with the same share of every stratum. NULL is a stratum.
--
-- Each gives n·fraction rows, rounded up or down by chance. So every row has the same chance, however small its
-- stratum, and the total is within one row of its share.
--
-- The choice follows from the rows' contents and the seed, not from their order.
--
-- Example:
--     CREATE OR REPLACE TEMP TABLE shoppers AS SELECT i AS id, i % 5 = 0 AS member FROM range(100) t(i);
--     SELECT member, count(*) FROM sample_stratified('shoppers', member, 0.1) GROUP BY member ORDER BY member
CREATE MACRO sample_stratified(source, stratum, fraction, seed := 0) AS TABLE
    WITH duckstat_rows AS (
        SELECT *, md5(duckstat_text_in_utc(duckstat_row)) AS duckstat_content
        FROM query_table(source) AS duckstat_row
    ),
    duckstat_numbered AS (
        -- so that rows which are alike are drawn one by one
        SELECT *, row_number() OVER (PARTITION BY duckstat_content) AS duckstat_copy FROM duckstat_rows
    ),
    duckstat_drawn AS (
        SELECT * EXCLUDE (duckstat_content, duckstat_copy),
            md5(seed || ':' || duckstat_content || duckstat_copy) AS duckstat_lot,
            row_number() OVER (PARTITION BY stratum ORDER BY duckstat_lot ASC) AS duckstat_place,
            count(*) OVER (PARTITION BY stratum) AS duckstat_size,
            min(duckstat_lot) OVER (PARTITION BY stratum) AS duckstat_first_lot
        FROM duckstat_numbered
    ),
    duckstat_strata AS (
        SELECT duckstat_first_lot,
            sum(duckstat_size) OVER (ORDER BY duckstat_first_lot ASC) - duckstat_size AS duckstat_before
        FROM duckstat_drawn WHERE duckstat_place = 1
    )
    SELECT * EXCLUDE (duckstat_lot, duckstat_place, duckstat_size, duckstat_first_lot, duckstat_before)
    FROM duckstat_drawn JOIN duckstat_strata USING (duckstat_first_lot)
    WHERE duckstat_place <= duckstat_sample_stratified(
        duckstat_before, duckstat_size, duckstat_draw('stratified', 0, seed), stratum, fraction, seed
    );

-- The first row in the order of a column, and every step-th row after it. The other columns break ties.
--
-- Example:
--     CREATE OR REPLACE TEMP TABLE readings AS FROM range(1, 11) t(minute);
--     FROM sample_systematic('readings', minute, 4)
CREATE MACRO sample_systematic(source, order_column, step) AS TABLE
    FROM query_table(source) AS duckstat_row
    QUALIFY duckstat_sample_systematic(
        row_number() OVER (ORDER BY (order_column, duckstat_row) ASC NULLS LAST), order_column, step
    )
    ORDER BY (order_column, duckstat_row) ASC NULLS LAST;
