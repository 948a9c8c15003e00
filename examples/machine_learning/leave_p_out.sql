-- Every pair of rows is held out in turn. For p = 3, add a third id to the list. The fits grow as rows to the p.
WITH people AS (
    SELECT id, visits, struct_pack(coinsurance, diseases) AS predictors
    FROM 'examples/rand_hie.parquet' WHERE id % 1000 = 0
),
splits AS (SELECT [a.id, b.id] AS held_out FROM people a JOIN people b ON a.id < b.id),
models AS (
    SELECT held_out, ols(visits, predictors) AS model
    FROM splits JOIN people ON id NOT IN held_out
    GROUP BY held_out
)
SELECT count(DISTINCT held_out) AS splits, mae(visits, predict(model, predictors)) AS mae
FROM models JOIN people ON id IN held_out;
