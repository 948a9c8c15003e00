-- An experiment with three arms, from planning to the readout. The data is simulated, with one row for each user.
CREATE VIEW users AS FROM 'examples/shop_experiment.parquet';

-- Before it starts: how many users does each arm need, and what change in revenue would 8,000 show?
SELECT
    prop_sample_size(avg((orders > 0)::INT), lift := 0.06) AS users_per_arm,
    min_detectable_effect(stddev(revenue), n := 8000) AS detectable_revenue
FROM users
WHERE arm = 'control';

-- Did the arms get their planned shares? If not, users were lost unevenly, and no other result can be trusted.
SELECT chi2_gof(arm, MAP {'control': 1 / 3, 'banner': 1 / 3, 'discount': 1 / 3}).p_value AS sample_ratio_p_value FROM users;

-- Each metric is a ratio of two sums. Many tests give many chances of a false finding, so Holm's method adjusts them.
WITH metrics AS (
    SELECT arm, country, earlier_revenue, unnest([
        {metric: 'revenue per user', x: revenue, per: 1},
        {metric: 'orders per session', x: orders, per: sessions},
        {metric: 'revenue per order', x: revenue, per: orders}
    ], recursive := true)
    FROM users
), tests AS (
    SELECT metric, if(grouping(country) = 1, 'all', coalesce(country, 'unknown')) AS segment,
        unnest(ab_test_arms(x, arm, baseline := 'control', denominator := per, covariate := earlier_revenue)) AS test
    FROM metrics
    GROUP BY metric, ROLLUP (country)
)
SELECT metric, segment, test.comparison AS arm, test.lift, test.lift_ci_low, test.lift_ci_high,
    p_adjust(test.p_value) OVER () AS p_adjusted
FROM tests
ORDER BY metric, segment, arm;
