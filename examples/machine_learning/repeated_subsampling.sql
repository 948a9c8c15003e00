-- Ten random splits into training and test rows, to see how much a score depends on the split.
WITH people AS (
    SELECT id, visits > 2 AS frequent, struct_pack(coinsurance, log_incentive, diseases, health) AS predictors,
        repeat, is_test((id, repeat), 0.25) AS test
    FROM 'examples/rand_hie.parquet', range(10) repeats(repeat)
),
models AS (
    SELECT repeat, decision_tree(frequent, predictors, min_samples_leaf := 100) AS model
    FROM people WHERE NOT test
    GROUP BY repeat
),
scores AS (
    SELECT auc(frequent, predict_proba(model, predictors)[true]) AS auc
    FROM people JOIN models USING (repeat) WHERE test
    GROUP BY repeat
)
SELECT count(*) AS repeats, avg(auc) AS mean_auc, stddev(auc) AS sd FROM scores;
