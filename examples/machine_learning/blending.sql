-- As stacking, but the second model learns from one held-out part, so each of the others is fitted only once.
WITH people AS (
    SELECT visits, struct_pack(coinsurance, log_incentive, diseases, health) AS predictors,
        CASE WHEN is_test(id) THEN 'test' WHEN kfold(id, 4) = 0 THEN 'blend' ELSE 'train' END AS part
    FROM 'examples/rand_hie.parquet'
),
models AS (
    SELECT random_forest(visits, predictors, 10) AS forest, ols(visits, predictors) AS linear
    FROM people WHERE part = 'train'
),
opinions AS (
    SELECT visits, part, {forest: predict(forest, predictors), linear: predict(linear, predictors)} AS predictions
    FROM people, models WHERE part <> 'train'
),
blend AS (SELECT ols(visits, predictions) AS model FROM opinions WHERE part = 'blend')
SELECT rmse(visits, predictions.forest) AS forest, rmse(visits, predictions.linear) AS linear,
    rmse(visits, predict(model, predictions)) AS blended
FROM opinions, blend WHERE part = 'test';
