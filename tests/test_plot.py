import io
import re

import numpy as np
import pytest
from matplotlib import cbook
from matplotlib.figure import Figure
from scipy import stats
from scipy.cluster import hierarchy
from sklearn import calibration, decomposition, inspection, metrics, tree
from statsmodels.tsa import stattools

from duckstat import plot
from duckstat.sqltext import quote_name
from tests.learning import ALL, NAMES, frame, put
from tests.support import assert_close, load

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_t(3, 300)
P = stats.norm.cdf(X)
YES = RANDOM.random(300) < P
GROUP = np.array(["$\\oops$", "_b"])[np.arange(300) % 2]
ODD = 'the "x" $^$'
COLUMNS = {"hist": [ODD], "box": [ODD], "qq": [ODD], "intervals": [ODD], "scatter": [ODD, "p"], "corr": [ODD, "p"]}
COLUMNS |= {"residuals": [ODD, "p"], "survival": ["p", "yes"], "coefficients": ["model"]}
COLUMNS |= {"acf": [ODD, "i"], "decomposition": [ODD, "i"], "forecast": [ODD, "i", 5]}
COLUMNS |= {"bars": ["yes", ODD], "lines": ["p", ODD], "change": [ODD, "yes", "guess"], "impact": [ODD, "i", 100]}
COLUMNS |= {"event_study": [ODD, "unit", "period", "began"]}
COLUMNS |= {name: [ODD, "p"] for name in ("biplot", "clusters", "dendrogram")}


@pytest.fixture
def rows(con):
    load(con, **{ODD: X, "p": P, "yes": YES, "guess": P > 0.5, "g": GROUP})
    return con.table("t")


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize("name", plot.__all__)
@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("kept", ["true", "false", "p = (SELECT max(p) FROM t)"])
def test_every_picture_renders_whatever_the_names_and_rows(rows, ax, name, by, kept):
    columns = COLUMNS.get(name, ["yes", "guess" if name == "confusion" else "p"])
    rows = rows.filter(kept)
    if "i" in columns:
        rows = rows.project("*, row_number() OVER () AS i")
    if name == "event_study":
        rows = rows.project("*, hash(p) % 20 AS unit, hash(2 * p) % 4 AS period, nullif(unit % 3, 0) AS began")
    if name == "coefficients":
        rows = rows.aggregate(f"{by or 'NULL'} AS g, ols(p, struct_pack(yes, guess)) AS model", by or "")
    if name in ("importance", "partial_dependence"):
        fit = f"decision_tree(yes, struct_pack({quote_name(ODD)}, guess))"
        models = rows.aggregate(f"{by or 'NULL'} AS g, {fit} AS model", by or "")
        rows, columns = (models, []) if name == "importance" else (rows, [ODD, models])
    if name == "random_effects":
        fit = "mixed(p, {k: hash(p) % 9}, '1 + (1 | k)')"
        rows = rows.aggregate(f"{by or 'NULL'} AS g, {fit} AS model", by or "")
        columns = []
    if name == "effects":
        columns = [ODD, rows.aggregate(f"ols(p, struct_pack({quote_name(ODD)}, guess)) AS model")]
    naming = {"label" if name == "dendrogram" else "by": by}
    assert getattr(plot, name)(rows, *columns, **naming, ax=ax) is ax
    ax.figure.savefig(picture := io.BytesIO(), format="svg")
    assert kept != "true" or not by or b"_b" in picture.getvalue()


def test_hist(rows, ax):
    heights, edges, _ = plot.hist(rows, ODD, bins=12, ax=ax).patches[0].get_data()
    assert_close([heights, edges], np.histogram(X, 12))


def test_box(rows, ax):
    [expected] = cbook.boxplot_stats(X)
    drawn = np.concatenate([line.get_xdata() for line in plot.box(rows, ODD, ax=ax).lines])
    assert_close(
        np.unique(drawn), np.unique([*expected["fliers"], *map(expected.get, ("q1", "med", "q3", "whislo", "whishi"))])
    )


def test_qq(rows, ax):
    assert_close(
        plot.qq(rows, ODD, ax=ax).lines[0].get_data(),
        [stats.norm.ppf((np.arange(300) + 0.5) / 300), np.sort(X)],
        abs=1e-12,
    )


def test_scatter_draws_a_sample_but_fits_all_rows(rows, ax):
    ends, fitted = plot.scatter(rows, ODD, "p", points=50, ax=ax).lines[0].get_data()
    assert_close(fitted, np.polyval(np.polyfit(X, P, 1), ends))
    assert len(ax.collections[0].get_offsets()) == 50


def test_curves(rows, ax):
    assert_close(
        plot.roc(rows, "yes", "p", ax=ax).lines[0].get_data(), metrics.roc_curve(YES, P, drop_intermediate=False)[:2]
    )
    assert (
        plot.pr(rows, "yes", "p", positive=False, ax=ax).get_legend().texts[0].get_text()
        == f"AP {metrics.average_precision_score(~YES, P):.3f}"
    )
    assert_close(
        plot.calibration(rows, "yes", "p", bins=4, ax=ax).lines[-2].get_data(),
        calibration.calibration_curve(YES, P, n_bins=4)[::-1],
    )
    assert_close(
        plot.calibration(rows.select("yes, p / 50 AS rare"), "yes", "rare", bins=4, ax=ax).lines[-2].get_data(),
        calibration.calibration_curve(YES, P / 50, n_bins=4, strategy="quantile")[::-1],
    )


def test_matrices(rows, ax):
    assert_close(
        plot.confusion(rows, "yes", "guess", ax=ax).images[0].get_array(), metrics.confusion_matrix(YES, P > 0.5)
    )
    assert_close(plot.corr(rows, ax=ax).images[1].get_array(), np.corrcoef(X, P))


def test_intervals(rows, ax):
    expected = [stats.ttest_1samp(X[start::2], 0).confidence_interval() for start in (0, 1)]
    assert_close(
        [line[:, 0] for line in plot.intervals(rows, ODD, by="g", ax=ax).collections[0].get_segments()], expected
    )
    with pytest.raises(ValueError, match="more than 100 groups"):
        plot.intervals(rows, ODD, by="p", ax=ax)


def test_residuals(rows, ax):
    plot.residuals(rows, ODD, "p", ax=ax)
    assert_close(sorted(ax.collections[0].get_offsets()[:, 1]), np.sort(X - P))
    assert_close(ax.lines[1].get_ydata(), (X - P)[np.argsort(P)].reshape(20, 15).mean(axis=1))


def test_coefficients(rows, ax):
    plot.coefficients(rows.aggregate("ols(p, struct_pack(yes)) AS model"), ax=ax)
    test = stats.ttest_ind(P[YES], P[~YES])
    assert_close(ax.collections[0].get_segments()[0][:, 0], list(test.confidence_interval()))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["yes"]


def test_survival(rows, ax):
    times, shares = plot.survival(rows, "p", "yes", ax=ax).lines[0].get_data()
    assert_close(shares[1:], stats.ecdf(stats.CensoredData.right_censored(P, ~YES)).sf.evaluate(times[1:]), abs=1e-12)


def test_survival_draws_an_interval_in_days(rows, ax):
    hours = np.ceil(P * 100)
    durations = rows.project("to_hours(ceil(p * 100)::INTEGER) AS waited, yes")
    days, shares = plot.survival(durations, "waited", "yes", ax=ax).lines[0].get_data()
    expected = stats.ecdf(stats.CensoredData.right_censored(hours, ~YES)).sf
    assert_close(days[-1], hours.max() / 24)
    assert_close(shares[1:], expected.evaluate(np.round(days[1:] * 24)), abs=1e-12)


def test_importance_and_partial_dependence(con, ax):
    data = frame(gaps=False)
    put(con, data)
    model = tree.DecisionTreeClassifier(max_depth=3, min_samples_leaf=15).fit(data[NAMES], data["kind"])
    rows, models = con.table("t"), con.sql("SELECT decision_tree(kind, struct_pack(a, b, c), 3, 15) AS model FROM t")
    widths = [bar.get_width() for bar in plot.importance(models, top=2, ax=ax).patches]
    assert_close(widths, sorted(model.feature_importances_, reverse=True)[:2])

    values, means = plot.partial_dependence(rows, "a", models, label="top", ax=ax).lines[0].get_data()
    expected = inspection.partial_dependence(model, data[NAMES], ["a"], custom_values={"a": values}, method="brute")
    assert_close(means, expected["average"][2])
    with pytest.raises(ValueError, match="Pass label="):
        plot.partial_dependence(rows, "a", models, ax=ax)


def test_a_separated_term_is_not_drawn_as_unimportant(con, ax):
    rows = "SELECT i % 5 = 0 AS sure, sure OR i % 3 = 0 AS y, sin(i) AS x FROM range(90) t(i)"
    plot.importance(con.sql(f"SELECT logistic(y, struct_pack(x, sure)) AS model FROM ({rows})"), ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["sure (separated)", "x"]
    assert np.array_equal([bar.get_width() for bar in ax.patches], [np.nan, 1], equal_nan=True)


def test_partial_dependence_moves_every_term_of_a_column(con, ax):
    data = frame(gaps=False)
    put(con, data)
    model = tree.DecisionTreeRegressor(max_depth=3, min_samples_leaf=15).fit(np.c_[data.a, data.a * data.b], data.y)
    models = con.sql("SELECT decision_tree(y, t, 3, 15, formula := 'a + a:b') AS model FROM t")
    values, means = plot.partial_dependence(con.table("t"), "a", models, ax=ax).lines[0].get_data()
    assert_close(means, [model.predict(np.c_[np.full(len(data), a), a * data.b]).mean() for a in values])


def test_partial_dependence_on_text(con, ax):
    put(con, frame(gaps=False))
    models = con.sql(f"SELECT ols(y, {ALL}) AS model FROM t")
    towns, means = plot.partial_dependence(con.table("t"), "town", models, ax=ax).lines[0].get_data()
    [(effects,)] = models.select("list_transform(model.coefficients[5:], lambda each: each.estimate)").fetchall()
    assert towns[0] == "Ayr"
    assert_close(means[1:] - means[0], effects)


def test_pictures_of_a_series(con, ax):
    days = "SELECT DATE '2024-01-01' + i::INT AS day, i + 10 * (i % 7 = 0)::INT AS y FROM range(70) r(i)"
    rows, y = con.sql(days), np.arange(70) + 10 * (np.arange(70) % 7 == 0)
    assert_close(plot.acf(rows, "y", "day", lags=9, ax=ax).lines[1].get_ydata(), stattools.acf(y, nlags=9)[1:])
    past, coming = plot.forecast(rows, "y", "day", 3, history=10, ax=Figure().subplots()).lines
    assert_close([past.get_ydata(), coming.get_ydata()], [y[-10:] * 1.0, [80.0, 71.0, 72.0]], rel=0.02)
    assert str(coming.get_xdata()[0]) == "2024-03-11"
    panels = plot.decomposition(rows, "y", "day", ax=Figure().subplots()).child_axes
    assert_close(sum(panel.lines[0].get_ydata() for panel in panels[1:]), y * 1.0, abs=1e-9)


def test_a_series_with_holidays_and_a_plan(con, ax):
    sales = (
        "50 + 9 * (i % 7 = 0)::INT + 8 * sin(i / 58.13) + 20 * promo::INT - 30 * (holiday(day, 'US') IS NOT NULL)::INT"
    )
    rows = con.sql(f"""SELECT DATE '2020-01-01' + i::INT AS day, i % 11 = 3 AS promo, {sales} AS sales,
        if(i < 1270, sales + sin(i * i), NULL) AS y FROM range(1285) r(i)""")
    options = {"holidays": "US", "predictors": ["promo"]}
    _, coming = plot.forecast(rows, "y", "day", 15, **options, ax=ax).lines
    assert_close(coming.get_ydata(), rows.df().sales[-15:], abs=4)
    panels = plot.decomposition(rows, "y", "day", **options, ax=Figure().subplots()).child_axes
    assert [panel.get_ylabel() for panel in panels] == [
        "y",
        "trend",
        "weekly",
        "yearly",
        "holidays",
        "predictors",
        "remainder",
    ]


@pytest.mark.parametrize("leaves", [12, 300])
def test_dendrogram(rows, ax, leaves):
    order = np.argsort(X)
    tree = hierarchy.linkage(np.column_stack([X, P])[order], "average")
    expected = hierarchy.dendrogram(tree, leaves, "lastp", labels=GROUP[order], no_plot=True)
    plot.dendrogram(rows, ODD, "p", k=3, linkage="average", label="g", leaves=leaves, ax=ax)
    assert [each.get_text().replace("\\$", "$") for each in ax.get_xticklabels()] == expected["ivl"]
    lines = sorted(np.ravel(line, "F").tolist() for line in ax.collections[0].get_segments())
    assert_close(lines, sorted(np.hstack([np.array(expected["icoord"]) / 10 - 0.5, expected["dcoord"]]).tolist()))


def test_clusters(rows, ax):
    plot.clusters(rows.project("*, if(p < 0.1, -1, yes::INT) AS cluster"), ODD, "p", "cluster", ax=ax)
    groups = [P < 0.1, (P >= 0.1) & ~YES, (P >= 0.1) & YES]
    assert [len(each.get_offsets()) for each in ax.collections] == [each.sum() for each in groups]
    assert_close(
        [line.get_xydata()[0] for line in ax.lines[1:]], [[X[own].mean(), P[own].mean()] for own in groups[1:]]
    )
    assert ax.get_legend().get_texts()[0].get_text() == f"noise: {groups[0].sum()} rows"


def test_biplot(rows, ax):
    x = stats.zscore(np.column_stack([X, P, YES]), ddof=1)
    scores = decomposition.PCA(2).fit_transform(x)
    plot.biplot(rows, [ODD, "p", "yes"], ax=ax)
    assert_close(sorted(ax.collections[0].get_offsets().tolist()), sorted(scores.tolist()), abs=1e-9)
    tips, correlations = np.array([each.xy for each in ax.texts[::2]]), np.corrcoef(x.T, scores.T)[:3, 3:]
    assert_close(tips / tips[0, 0], correlations / correlations[0, 0])


def test_null_and_the_text_null_are_two_bars(con, ax):
    load(con, k=["NULL", None, "a"], y=[3, 2, 1])
    plot.bars(con.table("t"), "k", "y", ax=ax)
    assert sorted((round(bar.get_center()[1]), bar.get_width()) for bar in ax.patches) == [(0, 3), (1, 2), (2, 1)]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["NULL", "NULL", "a"]


def test_bars_are_totals_with_the_largest_first(con, ax):
    load(con, k=["a", "b", "b", None, "c"], y=[1, 2, 3, -9, 0.5])
    plot.bars(con.table("t"), "k", "y", top=3, ax=ax)
    widths = {round(bar.get_center()[1]): bar.get_width() for bar in ax.patches}
    assert {label.get_text(): widths[place] for place, label in enumerate(ax.get_yticklabels())} == {
        "b": 5,
        "a": 1,
        "NULL": -9,
    }
    assert ax.get_yticklabels()[0].get_text() == "b"
    assert ax.get_ylabel() == "k: the largest 3 of 4"


def test_lines_are_in_the_order_of_x(con, ax):
    load(con, x=[2, 1, 2, 3], a=[1, 5, 3, None], b=[0, 1, 2, 3])
    plot.lines(con.table("t"), "x", "a", "b", how="mean", ax=ax)
    np.testing.assert_equal(
        [line.get_xydata() for line in ax.lines], [[[1, 5], [2, 2], [3, np.nan]], [[1, 1], [2, 1], [3, 3]]]
    )


def test_a_change_is_split_into_its_own_part_and_the_common_one(con, ax):
    rows = con.sql("SELECT i % 2 AS p, i % 3 AS k, (1 + p) * if(p = 1 AND k = 2, 3, 1) AS x FROM range(600) t(i)")
    plot.change(rows, "x", "p", "k", ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["k = 2"]
    assert_close([bar.get_width() for bar in ax.patches], [400.0, 100.0])


def test_an_impact_shows_what_was_expected(con, ax):
    plot.impact(
        con.sql("SELECT i, 10 + 5 * (i >= 30)::INT + sin(i * i) / 99 AS y FROM range(40) t(i)"), "y", "i", 30, ax=ax
    )
    assert_close(ax.lines[1].get_xydata(), [[i, 10.0] for i in range(30, 40)], rel=0.01)
    assert re.match(r"\+(49|50)\.\d% ", ax.get_legend().get_texts()[0].get_text())


def test_forty_names_of_a_correlation_matrix_do_not_overlap(con, ax):
    load(con, **{f"a_long_name_{number}": RANDOM.random(9) for number in range(40)})
    ax.figure.set_layout_engine("constrained")
    plot.corr(con.table("t"), ax=ax).figure.savefig(io.BytesIO())
    for labels, axis in ((ax.get_xticklabels(), 0), (ax.get_yticklabels(), 1)):
        places = [label.get_window_extent().p0[axis] for label in labels]
        assert np.abs(np.diff(places)).min() >= 0.9 * labels[0].get_size() * ax.figure.dpi / 72


def test_an_event_study_shows_each_periods_effect(con, ax):
    rows = con.sql("""
        SELECT i, t, if(i % 2 = 0, 2, NULL) AS began, i + t + if(t >= began, 3 * (t - 1), 0) AS y
        FROM range(6) a(i), range(4) b(t)
    """)
    plot.event_study(rows, "y", "i", "t", "began", ax=ax)
    assert_close(ax.lines[-1].get_xydata(), [[-2.0, 0.0], [0.0, 3.0], [1.0, 6.0], [-1.0, 0.0]], abs=1e-12)
    assert [-1.0, 0.0] in ax.collections[-1].get_offsets().tolist(), "the base has no interval, and so is hollow"


def test_effects_are_the_adjusted_means(con, ax):
    con.execute("CREATE TABLE t AS SELECT i AS x, i % 2 AS k, 2 * i + 5 * (i % 2) AS y FROM range(11) r(i)")
    models = con.sql("SELECT ols(y, t, formula := 'x + factor(k)') AS model FROM t")
    plot.effects(con.table("t"), "k", models, ax=ax)
    assert_close(ax.lines[0].get_ydata(), [10.0, 15.0])
    plot.effects(con.table("t"), "x", models, ax=ax)
    assert_close(ax.lines[1].get_ydata(), 2 * ax.lines[1].get_xdata() + 25 / 11)


def test_random_effects_are_in_order(con, ax):
    rows = "(SELECT ['b', 'c', 'a'][1 + i % 3] AS k, 9 * (i % 3) + sin(i) AS y FROM range(30) r(i)) t"
    plot.random_effects(con.sql(f"SELECT mixed(y, t, '1 + (1 | k)') AS model FROM {rows}"), ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "c", "a"]
    assert_close(ax.lines[-1].get_xdata(), [-9.0, 0.0, 9.0], abs=0.3)


def test_the_ranks_of_many_levels_do_not_pass_for_their_names(con, ax):
    rows = "(SELECT i % 50 AS k, cos(k) + sin(i) AS y FROM range(300) r(i)) t"
    plot.random_effects(con.sql(f"SELECT mixed(y, t, '1 + (1 | k)') AS model FROM {rows}"), ax=ax)
    assert ax.get_ylabel() == "rank of k"
