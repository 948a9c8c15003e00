"""An edited fit gives what the original gave, NULL, or an error that names the field. It never gives another answer."""

import re
from random import Random

import duckdb
import pytest

from tests.support import PREDICTORS, assert_close, connect, load_predictors, one

NUMBERS = "struct_pack(a, b, c)"
# A fit, and how it is applied.
CASES = {
    f"ols(y, {PREDICTORS})": "predict({}, t)",
    f"ols(y, {PREDICTORS}, intercept := false)": "predict({}, t)",
    f"lasso(y, {PREDICTORS}, 0.01)": "predict({}, t)",
    f"logistic(yes AND region <> 'east', {PREDICTORS})": "predict({}, t)",
    f"lda(kind, {PREDICTORS})": "predict_proba({}, t)",
    f"naive_bayes(kind, {PREDICTORS})": "predict_proba({}, t)",
    "ols(y, t, formula := 'region * poly(b, 2)')": "predict({}, t)",
    "ols(y, t, formula := 'region + b', se := 'hc1')": "(predict_interval({0}, t), diagnose({0}, t, y))",
    f"glm(w, {PREDICTORS}, 'gamma')": "predict_interval({}, t)",
    f"cox(w, yes, {PREDICTORS})": "predict({}, t)",
    f"compact(ols(y, {PREDICTORS}))": "predict({}, t)",
    f"kmeans({NUMBERS}, 2)": "predict({}, t)",
    f"fuzzy_cmeans({NUMBERS}, 2, standardize := true)": "predict_proba({}, t)",
    f"kmedoids({NUMBERS}, 2, standardize := true)": "predict({}, t)",
    f"dbscan({NUMBERS}, 0.9, 3, standardize := true)": "predict({}, t)",
    f"factor_analysis({NUMBERS}, 1)": "factor_analysis_apply(t, {})",
    "mca(struct_pack(region, kind))": "mca_apply(t, {})",
    "recommender(round(b), round(y), method := 'item')": "recommend({}, round(b))",
    f"pca({NUMBERS})": "pca_apply(t, {})",
    f"mahalanobis_fit({NUMBERS})": "mahalanobis_apply(t, {})",
    "label_encode_fit(region)": "label_encode_apply(region, {})",
    "one_hot_fit(region)": "one_hot_apply(region, {})",
    "discretize_fit(b, 4)": "discretize_apply(b, {})",
    "p_adjust_fit(w)": "p_adjust_apply(w, {})",
    "calibrate_fit(yes, b)": "calibrate_apply(b, {})",
    "calibrate_fit(yes, b, 'platt')": "calibrate_apply(b, {})",
    "zscore_fit(b)": "zscore_apply(b, {})",
    "iqr_fence(b)": "iqr_outlier_apply(b, {})",
}
REPLACEMENTS = [
    "NULL",
    "'probit'",
    "[]",
    "[NULL]",
    "['x', 'x']",
    "[[1, 2], [3]]",
    "[{k: 1}]",
    "{k: 1}",
    "DATE 'infinity'",
    "'x'::BLOB",
    "MAP {1: 2}",
]
LIST_EDITS = ["{0}[1]", "[{0}]", "{0}[:0]", "{0} || [NULL]", "list_transform({0}, lambda item: if(false, item, NULL))"]
RESIZINGS = ["{0}[2:]", "{0} || {0}"]
# These alone say how many there are, so that with more or fewer the fit is another good one.
SET_THEIR_OWN_LENGTH = {"levels", "centers", "components", "edges"}
# If two fields disagree, either may be at fault, and the error names the one that is read second.
SETS_LENGTH_OF = {
    "classes": "priors",
    "columns": "components covariance score_weights",
    "explained_ratio": "score_weights",
    "formula": "coefficients",
    "intercept": "coefficients",
    "level_chances": "means",
    "levels": "eigenvalues",
    "p": "adjusted",
    "predictors": "centers coefficients means",
    "scores": "probabilities",
    "separated": "stand_ins",
}


@pytest.fixture(scope="module")
def con():
    with connect() as connection:
        load_predictors(connection, rows=60)
        yield connection


def edits(name, type, replacements):
    value = f'fit."{name}"'
    yield from replacements
    yield f"if(false, {value}, NULL)"
    if type.id == "list":
        yield from (edit.format(value) for edit in LIST_EDITS + ([] if name in SET_THEIR_OWN_LENGTH else RESIZINGS))
        if type.child.id == "list":
            yield from (
                f"list_transform({value}, lambda items: {edit.format('items')})" for edit in LIST_EDITS + RESIZINGS
            )
        if type.child.id == "struct":
            if name == "coefficients":  # other lists do not name their items twice, so a new order makes a new fit
                yield f"list_reverse({value})"
            for inner, _ in type.child.children:
                for new in ["NULL::INT", "['x', 'x']", "'x'"]:
                    if (inner, new) != ("estimate", "NULL::INT"):
                        yield f'list_transform({value}, lambda item: struct_update(item, "{inner}" := {new}))'


def as_far_as(found, expected):
    """What was expected, with NULL wherever that was found."""
    if found is None:
        return None
    if isinstance(found, dict):
        return {key: as_far_as(found.get(key), item) for key, item in expected.items()}
    if isinstance(found, list | tuple) and len(found) == len(expected):
        return list(map(as_far_as, found, expected))
    return expected


@pytest.mark.parametrize("fit", CASES)
@pytest.mark.parametrize("count", [3, pytest.param(len(REPLACEMENTS), marks=pytest.mark.full)])
def test_no_edit_gives_another_answer(con, fit, count):
    con.execute(f"CREATE OR REPLACE TABLE stored AS SELECT {fit} AS fit FROM t")

    def apply(edited):
        return one(con, f"list({CASES[fit].format(edited)} ORDER BY t.rowid)", "t, stored")

    expected, random = apply("fit"), Random(fit)
    assert None not in expected
    for name, type in con.table("stored").types[0].children:
        for edit in edits(name, type, random.sample(REPLACEMENTS, count)):
            try:
                found = apply(f'struct_update(fit, "{name}" := {edit})')
            except (duckdb.BinderException, duckdb.InvalidInputException) as error:
                found = str(error)
            if isinstance(found, str):
                message = found.partition("\n")[0]  # the rest quotes the query
                named = [name, *SETS_LENGTH_OF.get(name, "").split()]
                assert re.search(
                    rf"\b(model|fit|fence)\.({'|'.join(named)})\b|(field|numbers|and) {name}\b|^[^.]* {name} is",
                    message,
                ), (name, edit, message)
            else:
                assert_close(found, as_far_as(found, expected), where=f"{name} := {edit}")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("predict(struct_update(model, kind := 'probit'), t)", "model.kind is 'probit'"),
        ("predict(struct_update(model, kind := 'logistic'), t)", "model.kind is 'logistic'"),
        ("predict(struct_update(model, kind := 'kmeans'), t)", "model.kind is 'kmeans'"),
        ("predict(struct_update(model, version := 4), t)", "a later duckstat made it"),
        ("predict(struct_update(model, coefficients := list_sort(model.coefficients)), t)", "model.coefficients.term"),
        ("mahalanobis_apply(t, {columns: ['a'], mean: [0, 1], covariance: [[1]]})", "fit.mean is"),
        ("mahalanobis_apply(t, {columns: ['a', 'b'], mean: [0, 1], covariance: [[1, 2], [2, 1]]})", "fit.covariance"),
        ("discretize_apply(a, {edges: [3, 2, 1]})", "fit.edges is"),
        ("p_adjust_apply(w, {p: [0.2, 0.1], adjusted: [0.2, 0.2]})", "fit.p is"),
        ("zscore_apply(a, {mean: 0, sd: -1})", "fit.sd is -1"),
        ("iqr_outlier_apply(a, {lower: 9, upper: 1})", "fence.upper - fence.lower is -8"),
    ],
)
def test_an_edit_that_keeps_the_shape_is_refused(con, call, message):
    with pytest.raises(duckdb.InvalidInputException, match=message):
        one(con, call, f"t, (SELECT ols(y, {PREDICTORS}) AS model FROM t)")
