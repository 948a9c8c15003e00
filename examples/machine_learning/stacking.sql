-- A second model learns how to combine two others, from their predictions of rows that they did not see.
WITH people AS (
    SELECT visits, struct_pack(coinsurance, log_incentive, diseases, health) AS predictors,
        is_test(id) AS test, if(test, -1, kfold(id, 3)) AS fold
    FROM 'examples/rand_hie.parquet'
),
models AS (
    -- The test rows are fold -1, whose models are fitted on all training rows.
    SELECT held_out, random_forest(visits, predictors, 10) AS forest, ols(visits, predictors) AS linear
    FROM people JOIN range(-1, 3) folds(held_out) ON fold <> held_out
    WHERE NOT test
    GROUP BY held_out
),
opinions AS (
    SELECT visits, test, {forest: predict(forest, predictors), linear: predict(linear, predictors)} AS predictions
    FROM people JOIN models ON fold = held_out
),
stack AS (SELECT ols(visits, predictions) AS model FROM opinions WHERE NOT test)
SELECT rmse(visits, predictions.forest) AS forest, rmse(visits, predictions.linear) AS linear,
    rmse(visits, predict(model, predictions)) AS stacked
FROM opinions, stack WHERE test;
