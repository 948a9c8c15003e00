-- A grid search with cross-validation in one query. Each setting and fold is a group, with options of its own.
WITH people AS (
    SELECT id, visits > 2 AS frequent, struct_pack(coinsurance, log_incentive, diseases, health) AS predictors,
        kfold_stratified(id, frequent, 3) AS fold
    FROM 'examples/rand_hie.parquet'
),
grid AS (FROM (VALUES (0.03), (0.3)) rates(rate), (VALUES (2), (16)) sizes(leaves)),
models AS (
    SELECT rate, leaves, held_out,
        gradient_boosting(frequent, predictors, 20, learning_rate := rate, max_leaf_nodes := leaves) AS model
    FROM people JOIN range(3) folds(held_out) ON fold <> held_out, grid
    GROUP BY rate, leaves, held_out
)
SELECT rate, leaves, log_loss(frequent, predict_proba(model, predictors)[true]) AS log_loss
FROM people JOIN models ON fold = held_out
GROUP BY rate, leaves
ORDER BY log_loss;
