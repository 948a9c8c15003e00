import itertools

import duckdb
import numpy as np
import pytest
from scipy import stats

from tests.support import assert_close, correct_digits, load_groups, nist_sets, one, result_of


def unbalanced(seed, k):
    random = np.random.default_rng(seed)
    return [random.normal(random.normal(), 1 + group / 3, random.integers(2, 3 + 20 * seed)) for group in range(k)]


@pytest.mark.parametrize(("seed", "k"), [(0, 2), (1, 3), (9, 12)])
def test_anova_agrees_with_scipy(con, seed, k):
    samples = unbalanced(seed, k)
    load_groups(con, *samples)
    within, total = sum(len(x) * x.var() for x in samples), sum(map(len, samples)) * np.concatenate(samples).var()
    squares = {"ss_within": within, "ss_between": total - within, "effect_size": 1 - within / total}
    assert_close(one(con, "anova(x, g)"), result_of(stats.f_oneway(*samples)) | squares)
    assert_close(one(con, "anova(x, g, false)"), result_of(stats.f_oneway(*samples, equal_var=False)))


@pytest.mark.parametrize(("path", "certified"), nist_sets("anova"))
@pytest.mark.parametrize("threads", [1, 8])
def test_nist(con, path, certified, threads):
    con.execute(f"SET threads = {threads}")
    source = f"read_csv('{path}', types = {{x: 'DOUBLE'}})"
    for statistic in ("anova(x, grp).statistic", "anova_nway(x, struct_pack(grp))[1].statistic"):
        for rows in (source, f"(FROM {source} ORDER BY hash(x, grp, row_number() OVER ()))"):
            assert correct_digits(one(con, statistic, rows), certified["f"]) >= certified["digits"]["floor"]


@pytest.mark.parametrize(("seed", "k"), [(0, 2), (0, 3), (2, 4), (60, 3)])
def test_tukey_hsd_agrees_with_scipy(con, seed, k):
    samples = unbalanced(seed, k)
    load_groups(con, *samples)
    result = stats.tukey_hsd(*samples)
    low, high = result.confidence_interval(0.9)
    expected = [
        {"baseline": a, "comparison": b, "estimate": result.statistic[b, a], "p_value": result.pvalue[b, a]}
        | {"ci_low": low[b, a], "ci_high": high[b, a]}
        for a, b in itertools.combinations(range(k), 2)
    ]
    assert_close(one(con, "tukey_hsd(x, g, 0.9)"), expected, rel=1e-9, abs=1e-10)


def test_a_far_tail_of_tukey_lies_between_one_pair_and_bonferroni(con):
    load_groups(con, *(np.tile([0, 1], 50) + shift for shift in (0, 2, 9)))
    single = 2 * stats.t.sf(2 / np.sqrt(25 / 99 * 2 / 100), 297)
    assert single < 1e-80
    assert single < one(con, "tukey_hsd(x, g)[1].p_value") <= 3 * single * (1 + 1e-9)


def test_an_id_as_the_factor_is_refused(con):
    with pytest.raises(duckdb.InvalidInputException, match=r"anova: grp has more than 100,000 distinct labels.*an id"):
        one(con, "anova(i, i::VARCHAR)", "range(10_000_000_000) t(i)")


def test_tukey_with_one_degree_of_freedom(con):
    load_groups(con, [1, 2], [4], [7])
    scale, null = np.sqrt(0.5 * 1.5 / 2), stats.studentized_range(3, 1)
    assert_close(
        one(con, "tukey_hsd(x, g)[1]"), {"p_value": null.sf(2.5 / scale), "ci_high": 2.5 + null.isf(0.05) * scale}, 1e-8
    )
