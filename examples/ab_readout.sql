-- Does sharing the cost change how often people see a doctor? One test for each level of self-rated health.
--
-- A covariate that the treatment cannot affect narrows the intervals; this takes chronic disease to be one.
-- Four tests give four chances of a false finding, so Holm's method adjusts the p-values.
WITH tests AS (
    SELECT health, ab_test(visits, plan, covariate := diseases) AS test
    FROM 'examples/rand_hie.parquet'
    GROUP BY health
)
SELECT
    health, test.n, test.mean_baseline AS free_care, test.mean_comparison AS cost_sharing,
    test.lift, test.lift_ci_low, test.lift_ci_high,
    test.p_value, p_adjust(test.p_value) OVER () AS p_adjusted
FROM tests
ORDER BY test.n DESC;
