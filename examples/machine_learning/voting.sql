-- Three classifiers, their majority vote, and a weighted average of their probabilities.
WITH people AS (
    SELECT id, visits > 2 AS frequent, struct_pack(coinsurance, log_incentive, diseases, health) AS predictors,
        is_test(id) AS test
    FROM 'examples/rand_hie.parquet'
),
models AS (
    SELECT gradient_boosting(frequent, predictors, 30) AS boosted,
        random_forest(frequent, predictors, 20, min_samples_leaf := 5) AS forest,
        multinomial(frequent, predictors) AS linear
    FROM people WHERE NOT test
),
chances AS (
    SELECT frequent,
        predict_proba(boosted, predictors)[true] AS boosted,
        predict_proba(forest, predictors)[true] AS forest,
        predict_proba(linear, predictors)[true] AS linear
    FROM people, models WHERE test
)
SELECT accuracy(frequent, boosted > 0.5) AS boosted,
    accuracy(frequent, forest > 0.5) AS forest,
    accuracy(frequent, linear > 0.5) AS linear,
    accuracy(frequent, list_mode([boosted > 0.5, forest > 0.5, linear > 0.5])) AS vote,
    accuracy(frequent, 0.3 * boosted + 0.6 * forest + 0.1 * linear > 0.5) AS weighted_average
FROM chances;
