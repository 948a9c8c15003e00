-- Cross-validation in which every fold has the same share of a rare class.
WITH people AS (
    SELECT health = 'poor' AS is_poor, struct_pack(visits, limitation, diseases) AS predictors,
        kfold_stratified(id, is_poor) AS fold
    FROM 'examples/rand_hie.parquet'
),
models AS (
    SELECT held_out, decision_tree(is_poor, predictors, max_depth := 4) AS model
    FROM people JOIN range(5) folds(held_out) ON fold <> held_out
    GROUP BY held_out
)
SELECT fold, count(*) AS n, count(*) FILTER (is_poor) AS n_poor,
    auc(is_poor, predict_proba(model, predictors)[true]) AS auc
FROM people JOIN models ON fold = held_out
GROUP BY fold
ORDER BY fold;
