-- Fill a column's gaps from the nearest rows that have it. A fit skips the rows whose y is NULL.
-- The gaps here are made on purpose, so that the filled values can be compared with the true ones.
WITH people AS (
    SELECT diseases AS truth, if(id % 10 = 0, NULL, diseases) AS diseases,
        struct_pack(visits, limitation, log_incentive, health) AS predictors
    FROM 'examples/rand_hie.parquet'
),
filled AS (
    SELECT truth, diseases, coalesce(diseases, predict(model, predictors)) AS by_knn, coalesce(diseases, mean) AS by_mean
    FROM people, (SELECT knn(diseases, predictors, k := 15) AS model, avg(diseases) AS mean FROM people)
)
SELECT count(by_knn) AS n_filled, rmse(truth, by_knn) AS knn, rmse(truth, by_mean) AS mean
FROM filled WHERE diseases IS NULL;
