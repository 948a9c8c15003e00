-- Each row is predicted by a model of all the others. That is a fit for each row, so it suits small tables.
WITH people AS (
    SELECT id, visits, struct_pack(coinsurance, diseases) AS predictors
    FROM 'examples/rand_hie.parquet' WHERE id % 200 = 0
),
scored AS (
    SELECT visits, predict(ols(visits, predictors) OVER others, predictors) AS predicted
    FROM people
    WINDOW others AS (ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW)
)
SELECT count(*) AS n, mae(visits, predicted) AS mae FROM scored;
