"""What `model_summary` shows of a regression."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from duckstat.declare import ANY_NUMBER, Description, Stored, as_text

_COLUMNS = ("estimate", "std_error", "statistic", "p_value", "ci_low", "ci_high")


def _listed(terms: list[str]) -> str:
    return ", ".join(terms[:10]) + (f" and {len(terms) - 10} more" if len(terms) > 10 else "")


def _table(model: Stored, ratio_name: str) -> dict[str, Any]:
    stored = model.columns("coefficients")
    terms = stored.texts("term")
    figures = {name: stored.vector(name, len(terms), ANY_NUMBER, gaps=True) for name in _COLUMNS if stored.has(name)}
    if ratio_name:  # the interval is then the ratio's
        ends = {name: np.exp(figures.pop(name)) for name in ("ci_low", "ci_high") if name in figures}
        figures |= {ratio_name: np.exp(stored.vector("estimate", len(terms), gaps=True)), **ends}
    return {"term": terms, **figures}


def _notes_on_terms(model: Stored, table: dict[str, Any]) -> Iterator[str]:
    separated = model.texts("separated") if model.has("separated") else []
    is_null = np.isnan(table["estimate"]) if "estimate" in table else np.ones(0, bool)
    if separated:
        yield f"Separated, so without a finite estimate: {_listed(separated)}."
        if "intercept" in separated and not is_null.all():
            yield "A reference level has only one outcome. Choose another with factor(x, 'level')."
        else:
            yield "Merge rare levels, or leave out the predictor that gives the outcome away."
    elif is_null.all():
        yield "Nothing could be estimated. There are too few rows, the outcome never varies, or a value is infinite."
        return
    if collinear := [term for term in itertools.compress(table["term"], is_null) if term not in separated]:
        yield f"Collinear with earlier terms, or never seen, and so left out: {_listed(collinear)}."


def _note_on_errors(model: Stored) -> Iterator[str]:
    if model.has("n_clusters"):
        clusters = model.figure("n_clusters")
        yield (
            f"The standard errors allow for {as_text(clusters)} clusters."
            if clusters > 1
            else "Standard errors need two clusters or more."
        )
    elif model.has("se") and model.text("se") != "classic":
        yield f"The standard errors are robust ({model.text('se')})."


def describe_regression(model: Stored, title: str, measures: str = "", ratio_name: str = "") -> Description:
    """`measures` names fields. With a `ratio_name`, the table shows exp(estimate) under it."""
    table = _table(model, ratio_name) if model.has("coefficients") else {"term": []}
    notes = [*_note_on_errors(model), *_notes_on_terms(model, table)]
    figures = {"F" if name == "statistic" else name: model.figure(name) for name in measures.split()}
    return Description(title, table, figures, notes)
