-- What the examples in the reference do not reach. An empty line ends each part.
CREATE TABLE types AS SELECT
    true AS a, 1::TINYINT, 1::SMALLINT, 1::INTEGER, 1::BIGINT, 1::HUGEINT, 1::UTINYINT, 1::USMALLINT, 1::UINTEGER,
    1::UBIGINT, 1::UHUGEINT, 1::FLOAT, 1::DOUBLE, 1::DECIMAL(4, 1), 1::DECIMAL(9, 1), 1::DECIMAL(18, 1), 1::DECIMAL(38, 1);
SELECT zscore_fit(COLUMNS(*)), frequency(COLUMNS(*)) FROM types;

CREATE TABLE times AS SELECT t::DATE, t::TIMESTAMP_S, t::TIMESTAMP_MS, t::TIMESTAMP, t::TIMESTAMP_NS
FROM (SELECT TIMESTAMP '2020-01-01' AS t);
SELECT ols(1, times) FROM times;

CREATE TABLE sample AS SELECT
    i, sin(i) AS x, cos(i * i) AS z, i % 3 = 0 AS yes, ['a', 'b', 'c'][i % 3 + 1] AS label, 1 + i % 4 AS w
FROM range(3000) t(i);
SELECT
    auc(yes, x, weight := w), kmeans({x: x, z: z}, 2), logistic(yes, {x: x, label: label}, weight := w),
    logistic(yes, {x: x}, weight := w, se := 'hc1', cluster := w), sgd(label, {x: x, yes: yes::VARCHAR}, weight := w)
FROM sample;

SELECT hclust({x: x, z: z}, 2, 'divisive'), fuzzy_cmeans({x: x}, 2), fuzzy_cmeans({x: x, z: z}, 2, standardize := true)
FROM sample WHERE i < 50;

SELECT forecast(ets(w + x / 2, i, 'MNN'), 2) FROM sample WHERE i < 50;

SELECT logistic(yes, {x: x}, weight := i % 2), logistic(yes, {x: x, label: label}, weight := i % 2) FROM sample;

SELECT glm(w, sample, formula := 'label * poly(year, 3)'), lda(label, {a: year, b: year ** 2, c: year ** 3})
FROM (SELECT *, 2010 + i % 11 AS year FROM sample) sample;

SELECT summary_stats(x) OVER (ORDER BY i) FROM sample;

SELECT finish(merge_states(COLUMNS(*)))
FROM (SELECT mannwhitney_state(x, yes), ols_state(x, sample, formula := 'z * label * w + i') FROM sample);


SELECT auto_forecast(w + x, TIMESTAMP '2024-01-01' + to_hours(i), 2), auto_forecast(w + x, DATE '2020-01-01' + i::INT, 2)
FROM sample;

SELECT ols(x, sample, formula := 'z | a'), ols(x, sample, formula := 'z | a + b', cluster := b, se := 'hc3'),
    glm(w, sample, formula := 'z | a + b + label', cluster := a), ols(x, sample, formula := 'label | z ~ w', se := 'hac', time := i),
    ols(x, sample, formula := 'z | a + chain'), ols(x, {z: z}, cluster := a, se := 'hc3'), mean_ci(x, sampling_weight := w)
FROM (SELECT *, i // 3 AS a, i % 7 AS b, (i + 1) // 3 AS chain FROM sample) sample;

SELECT ols(x, sample, formula := 'ns(z, 2) + log(w + 1)'), glm(w, {z: z}, 'tweedie'), quantile_regression(x, {label: label}),
    cox(w, yes, sample, formula := 'z + strata(label)', start := w / 2, cluster := i % 9)
FROM sample;

SELECT mixed(x, sample, 'z + (z | a) + (1 | b)'), mixed(w, sample, 'z + (1 | a) + (1 | b)', 'poisson')
FROM (SELECT *, i // 9 AS a, i % 7 AS b FROM sample WHERE i < 200) sample;
