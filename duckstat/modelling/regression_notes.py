"""What `model_summary` shows of a regression."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from duckstat.declare import ANY_NUMBER
from duckstat.engine.fits.stored import Stored
from duckstat.modelling.description import as_text, listed
from duckstat.modelling.frame import Frame

_COLUMNS = ("estimate", "std_error", "statistic", "df", "p_value", "ci_low", "ci_high")
_ENOUGH_CLUSTERS = 40
_OR_QUIET = "or on rows with next to no noise beside the others"


def coefficient_columns(model: Stored, ratio_name: str) -> dict[str, Any]:
    """With a `ratio_name`, the table shows exp(estimate) under it."""
    stored = model.columns("coefficients")
    terms = stored.texts("term")
    figures = {name: stored.vector(name, len(terms), ANY_NUMBER, gaps=True) for name in _COLUMNS if stored.has(name)}
    if np.isinf(figures.get("df", 0)).any():
        del figures["df"]
    if ratio_name:  # the interval is then the ratio's
        ends = {name: np.exp(figures.pop(name)) for name in ("ci_low", "ci_high") if name in figures}
        figures |= {ratio_name: np.exp(stored.vector("estimate", len(terms), gaps=True)), **ends}
    return {"term": terms, **figures}


def _advice_on_separation(frame: Frame, separated: list[str]) -> str:
    """If all the levels of a factor are separated, the reference that they are measured against is the likely cause.

    It is not if a term is separated that has nothing to do with the factor.
    """
    terms = frame.layout.formula.terms
    separated_terms = [
        terms[own] for own, name in zip(frame.formula_term, frame.terms, strict=True) if name in separated
    ]
    least_levels = 1 if "intercept" in separated else 2  # else a single separated level may be at fault itself
    for place, (reference, *others) in zip(frame.layout.factors, frame.levels, strict=True):
        column = frame.layout.formula.variables[place].column
        are_all_separated = {f"{column}={level}" for level in others} <= set(separated)
        crossed = {variable for term in terms if place in term for variable in term}
        if are_all_separated and len(others) >= least_levels and all(map(crossed.issuperset, separated_terms)):
            return (
                f"The reference level {column}={as_text(reference)} seems to be separated, as when it has only one "
                "outcome. Choose another with factor(x, 'level')."
            )
    return "Merge rare levels, or leave out the predictor that gives the outcome away."


def notes_on_terms(frame: Frame, table: dict[str, Any], separated: list[str]) -> Iterator[str]:
    if separated:
        yield f"Separated, so without a finite estimate: {listed(separated)}."
        yield _advice_on_separation(frame, separated)
    is_null = np.isnan(table["estimate"])
    if collinear := [term for term in itertools.compress(table["term"], is_null) if term not in separated]:
        cause = "the absorbed effects or earlier terms" if frame.layout.formula.absorbed else "earlier terms"
        yield f"Collinear with {cause}, or never seen, and so left out: {listed(collinear)}."


def notes_on_effects(model: Stored) -> Iterator[str]:
    if not model.has("absorbed"):
        return
    sizes = [f"{row.text('term')} ({row.length('estimates'):,} levels)" for row in model.rows("absorbed")]
    yield f"Absorbed: {listed(sizes)}."
    for field, why in [("n_singletons", "are alone in a level"), ("n_separated", "are in a level with one outcome")]:
        if (count := model.figure(field)) > 0:
            yield f"Dropped, since they {why}: {as_text(count)} of the rows."


def _note_on_clusters(clusters: float, se: str) -> str:
    if clusters < 2:
        return "Standard errors need two clusters or more."
    if se == "survey":
        return f"The standard errors follow the survey's design, with {as_text(clusters)} units."
    if se == "cr3":
        return f"The standard errors are from the jackknife of {as_text(clusters)} clusters."
    mend = ": try se := 'hc3'" if se == "cr1" else ""
    caution = f" With under {_ENOUGH_CLUSTERS}, they may be much too small{mend}."
    return (
        f"The standard errors allow for {as_text(clusters)} clusters.{caution if clusters < _ENOUGH_CLUSTERS else ''}"
    )


def _without_errors(table: dict[str, Any]) -> list[str]:
    if not {"estimate", "std_error"} <= set(table):
        return []
    return list(itertools.compress(table["term"], np.isnan(table["std_error"]) & ~np.isnan(table["estimate"])))


def notes_on_errors(model: Stored, table: dict[str, Any]) -> Iterator[str]:
    terms = _without_errors(table) if model.has("covariance_root") else []
    if model.has("n_clusters"):
        yield _note_on_clusters(model.figure("n_clusters"), model.text("se"))
        if terms:
            yield f"These rest on a single cluster, {_OR_QUIET}, and so have no error: {listed(terms)}."
    elif model.has("lags"):
        yield f"The standard errors allow for errors that persist over {as_text(model.figure('lags'))} times (hac)."
    elif model.has("se") and model.text("se") == "survey":
        yield "The standard errors follow the survey's design."
    elif model.has("se") and model.text("se") != "classic":
        yield f"The standard errors are robust ({model.text('se')})."
        if terms:
            yield f"These rest on a row that fits itself, {_OR_QUIET}, and so have no error: {listed(terms)}."
