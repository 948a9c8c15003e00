"""The decorator that turns a function of one group's rows into an aggregate, and registers its kind of model."""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    DOUBLE,
    INTEGER,
    SEED,
    WEIGHT,
    Argument,
    Blocks,
    Call,
    CannotFit,
    Column,
    Columns,
    Constant,
    Count,
    Domain,
    Fields,
    Flag,
    Id,
    List,
    Lists,
    Parameter,
    Samples,
    Struct,
    Values,
    WrongCall,
    aggregate,
    map_on_threads,
    names_asked_for,
    pick,
    whole_numbers,
)
from duckstat.functions.learning.learned import Details, Form, Learned, identity_of, learned_kind, model_shape
from duckstat.functions.learning.training import Group, groups_of


@dataclass(frozen=True)
class _Target(Parameter):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        is_class = argument.type.id in (Id.BOOLEAN, Id.VARCHAR, Id.ENUM)
        if not is_class and not argument.type.is_number:
            raise WrongCall(
                f"{self.name} is {argument.type}, but must be a number for a regression, or BOOLEAN, text or ENUM "
                "for a classifier."
            )
        return [call.add_column(self.name, argument, as_label=is_class)]


TARGET = _Target("y", doc="A number to predict, or a class: BOOLEAN, text or ENUM.")
FEATURES = Columns("predictors", labels="text", takes_dates=True, doc="A STRUCT of numbers, dates, text and ENUMs.")
BALANCED = Flag("balanced", False, doc="Whether to weigh the rows so that each class counts as much as any other.")
EARLY_STOPPING = Flag(
    "early_stopping",
    None,
    doc="Whether to hold out a tenth of the rows, and stop when ten rounds bring it no gain. "
    "By default, with more than 10,000 rows.",
)
LEARNING_RATE = Constant(
    "learning_rate", 0.1, domain=Domain("above 0 and at most 10", ABOVE_ZERO.low, 10), doc="How far each round moves."
)
EPOCHS = Constant("epochs", 200, domain=whole_numbers(1, 1_000_000), doc="How often to go through all the rows.")
LOSSES = Struct(losses=List(DOUBLE))
PATIENCE = 10  # rounds without a gain, after which a fit stops

Fit = Callable[..., Learned]


@cache
def import_scikit_learn() -> None:
    """Once, at bind time. Threads that import it side by side would get modules that are half loaded."""
    for module in ("ensemble", "neural_network", "svm"):
        importlib.import_module(f"sklearn.{module}")


def _asking_for(names: list[str], function: Callable[..., Any]) -> Callable[..., Any]:
    """`@aggregate` passes the options that a signature names. This gives a function of `**values` such a signature."""
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in dict.fromkeys(names)]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return function


def _model(fit: Fit, group: Group, threads: int, values: dict[str, Any]) -> Fields:
    model = identity_of(fit.__name__) | {"n": group.n}
    if group.classes is not None:
        model["classes"] = Lists(np.array([len(group.classes)]), group.classes)
    try:
        rows = group.training(values["balanced"], values["seed"], threads)
        model |= fit(rows, **pick(fit, values, skip=1)).stored(group.predictors)
    except CannotFit as reason:
        return model | reason.fields | {"note": str(reason)}
    return model


def _models(fit: Fit, form: Form, samples: Samples, all_rows: np.ndarray, values: dict[str, Any]) -> Blocks:
    """The groups share the threads. Even a single one gets a thread of its own, which an interrupt can leave behind."""
    groups = groups_of(samples, len(values["predictors"]), drops_ids=form.takes_gaps)
    threads_each = max(samples.threads // len(groups), 1)
    models = map_on_threads(lambda group: _model(fit, group, threads_each, values), groups, samples.threads)
    return Blocks([(1, model | {"n_missing": n}) for model, n in zip(models, all_rows - samples.n, strict=True)])


def learner(
    *options: Parameter,
    title: str,
    form: Form,
    fields: Struct = Struct(),
    check: Callable[..., None] = import_scikit_learn,
    target: Parameter = TARGET,
    details: Details | None = None,
) -> Callable[[Fit], Fit]:
    """Declare the aggregate `NAME(y, predictors, options..., weight, balanced, seed)`.

    The function gets one group's `Training` rows, and whichever options it names. It returns what it has `Learned`,
    or raises `CannotFit`. `fields` are its own in the model's STRUCT, and `check` is as in `@aggregate`.
    """

    def check_all(**values: Any) -> None:
        if values["balanced"] and not values["y"][0].is_label:
            raise WrongCall("balanced is for classifiers, but y is a number. Cast it with ::BOOLEAN or ::VARCHAR.")
        check(**pick(check, values))

    def declare(fit: Fit) -> Fit:
        @wraps(fit)
        def finish(samples: Samples, all_rows: np.ndarray, **values: Any) -> Blocks:
            return _models(fit, form, samples, all_rows, values)

        asked = ["samples", "all_rows", "predictors", "balanced", "seed", *names_asked_for(fit, skip=1)]
        kept = Values(FEATURES, target, WEIGHT, requires=(target, WEIGHT) if form.takes_gaps else None)
        aggregate(
            target, FEATURES, *options, WEIGHT, BALANCED, SEED,
            state=(kept, Count(requires=())),
            returns=lambda y: model_shape(target if y[0].is_label else None, fields),
            check=_asking_for(["y", "balanced", *names_asked_for(check)], check_all),
        )(_asking_for(asked, finish))  # fmt: skip
        measures = [name for name, type in fields.fields.items() if type in (DOUBLE, INTEGER)]
        learned_kind(fit.__name__, title, form, measures, details)
        return fit

    return declare
