-- Copy the training rows of a rare class until it is as common as the other. Never copy test rows.
-- `balanced := true` has much the same effect without the copies.
WITH people AS (
    SELECT health = 'poor' AS is_poor, struct_pack(visits, limitation, diseases) AS predictors, is_test(id) AS test
    FROM 'examples/rand_hie.parquet'
),
training AS (FROM people WHERE NOT test),
copies AS (SELECT count(*) FILTER (NOT is_poor) // count(*) FILTER (is_poor) AS n FROM training),
oversampled AS (SELECT training.* FROM training, copies, range(if(is_poor, n, 1))),
models AS (
    SELECT 'as it is' AS training, multinomial(is_poor, predictors) AS model FROM training
    UNION ALL SELECT 'oversampled', multinomial(is_poor, predictors) FROM oversampled
    UNION ALL SELECT 'balanced', multinomial(is_poor, predictors, balanced := true) FROM training
)
SELECT training, recall_score(is_poor, predict(model, predictors)) AS recall,
    precision_score(is_poor, predict(model, predictors)) AS precision
FROM people, models WHERE test
GROUP BY training
ORDER BY training;
