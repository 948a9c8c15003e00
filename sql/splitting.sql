-- Whether a row belongs to the test set. It depends only on the key's text and the seed, so a row keeps its side on
-- any machine and as data grows. A larger fraction only adds rows.
--
-- The draw is the first 13 hex digits of the MD5 of `test:SEED:KEY`, over 2^52.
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

-- A number from 0 up to 1 that is fixed by its arguments. An instant is spelled the same in every time zone.
CREATE MACRO duckstat_draw(purpose, key, seed) AS (
    '0x' || md5(
        purpose || ':' || TRY_CAST(seed AS BIGINT) || ':' || CASE
            WHEN typeof(key) = 'TIMESTAMP WITH TIME ZONE' THEN epoch_us(TRY_CAST(key AS TIMESTAMPTZ))::VARCHAR
            ELSE key::VARCHAR
        END
    )[:13]
)::BIGINT / 4503599627370496;

-- A random sample with the same share of every stratum: n·fraction rows of each, rounded. NULL is a stratum.
--
-- The choice follows from the rows' contents and the seed, not from their order.
--
-- Example:
--     CREATE OR REPLACE TEMP TABLE shoppers AS SELECT i AS id, i % 5 = 0 AS member FROM range(100) t(i);
--     SELECT member, count(*) FROM sample_stratified('shoppers', member, 0.1) GROUP BY member ORDER BY member
CREATE MACRO sample_stratified(source, stratum, fraction, seed := 0) AS TABLE
    WITH duckstat_rows AS (
        SELECT *, md5(duckstat_row::VARCHAR) AS duckstat_content FROM query_table(source) AS duckstat_row
    ),
    duckstat_numbered AS (
        -- so that rows which are alike are drawn one by one
        SELECT *, row_number() OVER (PARTITION BY duckstat_content) AS duckstat_copy FROM duckstat_rows
    )
    SELECT * EXCLUDE (duckstat_content, duckstat_copy)
    FROM duckstat_numbered
    QUALIFY row_number() OVER (PARTITION BY stratum ORDER BY md5(seed || ':' || duckstat_content || duckstat_copy))
        <= duckstat_sample_stratified(count(*) OVER (PARTITION BY stratum), stratum, fraction, seed);

-- The first row in the order of a column, and every step-th row after it. The other columns break ties.
--
-- Example:
--     CREATE OR REPLACE TEMP TABLE readings AS FROM range(1, 11) t(minute);
--     FROM sample_systematic('readings', minute, 4)
CREATE MACRO sample_systematic(source, order_column, step) AS TABLE
    FROM query_table(source) AS duckstat_row
    QUALIFY duckstat_sample_systematic(row_number() OVER (ORDER BY (order_column, duckstat_row)), order_column, step)
    ORDER BY (order_column, duckstat_row);
