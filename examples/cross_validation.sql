-- Five-fold cross-validation in one query: each fold is scored by a model fitted on the other four.
WITH people AS (
    SELECT visits > 0 AS saw_doctor, struct_pack(coinsurance, diseases, health) AS predictors, kfold(id) AS fold
    FROM 'examples/rand_hie.parquet'
),
models AS (
    SELECT held_out, logistic(saw_doctor, predictors) AS model
    FROM people JOIN range(5) folds(held_out) ON fold <> held_out
    GROUP BY held_out
),
scored AS (
    SELECT fold, saw_doctor, predict(model, predictors) AS chance
    FROM people JOIN models ON fold = held_out
)
SELECT fold, count(*) AS n, auc(saw_doctor, chance) AS auc, log_loss(saw_doctor, chance) AS log_loss
FROM scored
GROUP BY ROLLUP (fold)
ORDER BY fold NULLS LAST;
