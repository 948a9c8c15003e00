-- The error on training and on test rows, as the training rows grow. A gap between the two is overfitting.
WITH people AS (
    SELECT visits, struct_pack(coinsurance, log_incentive, diseases, health) AS predictors,
        is_test(id) AS test, row_number() OVER (PARTITION BY test ORDER BY md5(id::VARCHAR)) AS place
    FROM 'examples/rand_hie.parquet'
),
models AS (
    SELECT size, decision_tree(visits, predictors, min_samples_leaf := 1) AS model
    FROM people JOIN (VALUES (250), (1000), (4000), (16000)) sizes(size) ON place <= size
    WHERE NOT test
    GROUP BY size
),
scored AS (SELECT size, test, visits, predict(model, predictors) AS predicted FROM people, models WHERE test OR place <= size)
SELECT size, rmse(visits, predicted) FILTER (NOT test) AS training, rmse(visits, predicted) FILTER (test) AS test
FROM scored
GROUP BY size
ORDER BY size;
