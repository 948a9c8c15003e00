"""The decorator that turns a function of one group's rows into an aggregate, and registers its kind of model."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    DOUBLE,
    INTEGER,
    SEED,
    WEIGHT,
    Blocks,
    Column,
    Columns,
    Constant,
    Count,
    Domain,
    Fields,
    Flag,
    List,
    Lists,
    Samples,
    Struct,
    Values,
    WrongCall,
    aggregate,
    interruptible,
    map_on_threads,
    whole_numbers,
)
from duckstat.declare.declaring import names_asked_for, pick
from duckstat.declare.extending import Argument, Call, Id, Parameter
from duckstat.functions.learning.copied_outcome import copy_of_outcome, refusal_of, refuse_if_in_all_groups
from duckstat.functions.learning.learned import Details, Form, Learned, identity_of, learned_kind, model_shape
from duckstat.functions.learning.libraries import ONE_BLAS_THREAD, import_scikit_learn, without_warnings
from duckstat.functions.learning.training import Group, groups_of
from duckstat.modelling import CannotFit


@dataclass(frozen=True)
class _Target(Parameter):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        is_class = argument.type.id == Id.BOOLEAN or argument.type.is_text
        if not is_class and not argument.type.is_number:
            raise WrongCall(
                f"{self.name} is {argument.type}, but must be a number for a regression, or BOOLEAN, text, ENUM or "
                "UUID for a classifier."
            )
        return [call.add_column(self.name, argument, as_label=is_class)]


TARGET = _Target(
    "y", sample=("{number}", "{label}"), doc="A number to predict, or a class: BOOLEAN, text, ENUM or UUID."
)
FEATURES = Columns("predictors", labels="text", takes_dates=True, doc="A STRUCT of numbers, dates, text and ENUMs.")
CASES = WEIGHT.but(doc=f"{WEIGHT.doc} A row is still drawn, held out and counted in `n` as one.")
BALANCED = Flag("balanced", False, doc="Whether to weigh the rows so that each class counts as much as any other.")
EARLY_STOPPING = Flag(
    "early_stopping",
    None,
    doc="Whether to hold out a tenth of the rows, and stop when ten rounds bring it no gain. "
    "By default true if the most rounds are given and there are more than 10,000 rows.",
)
LEARNING_RATE = Constant(
    "learning_rate", 0.1, domain=Domain("above 0 and at most 10", ABOVE_ZERO.low, 10), doc="How far each round moves."
)
EPOCHS = Constant(
    "epochs", None, domain=whole_numbers(1, 1_000_000), sample=("2", "2"), doc="How often to go through all the rows."
)
LOSSES = Struct(losses=List(DOUBLE))
PATIENCE = 10  # rounds without a gain, after which a fit stops

Fit = Callable[..., Learned]


def _asking_for(names: list[str], function: Callable[..., Any]) -> Callable[..., Any]:
    """`@aggregate` passes the options that a signature names. This gives a function of `**values` such a signature."""
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in dict.fromkeys(names)]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return function


def _model(fit: Fit, group: Group, copy: str | None, threads: int, values: dict[str, Any]) -> Fields:
    model = identity_of(fit.__name__) | {"n": group.n}
    if group.classes is not None:
        model["classes"] = Lists(np.array([len(group.classes)]), group.classes)
    try:
        if copy:
            raise CannotFit(refusal_of(copy))
        rows = group.training(values["balanced"], values["seed"], threads, values["holds_back"])
        model |= fit(rows, **pick(fit, values, skip=1)).stored(group.predictors)
    except CannotFit as reason:
        return model | reason.fields | {"note": str(reason)}
    return model


def _models(fit: Fit, form: Form, samples: Samples, all_rows: np.ndarray, values: dict[str, Any]) -> Blocks:
    """The groups share the threads. Even a single one gets a thread of its own, which an interrupt can leave behind."""
    groups = groups_of(samples, len(values["predictors"]), drops_ids=form.takes_gaps)
    threads_each = max(samples.threads // len(groups), 1)
    copies = [copy_of_outcome(group) for group in interruptible(groups)]
    refuse_if_in_all_groups(copies, groups)

    def model_of(place: int) -> Fields:
        return _model(fit, groups[place], copies[place], threads_each, values)

    with without_warnings():
        models = map_on_threads(model_of, range(len(groups)), samples.threads)
    return Blocks([(1, model | {"n_missing": n}) for model, n in zip(models, all_rows - samples.n, strict=True)])


def learner(
    *options: Parameter,
    title: str,
    form: Form,
    chooses: tuple[str, ...],
    fields: Struct = Struct(),
    check: Callable[..., None] = import_scikit_learn,
    target: Parameter = TARGET,
    details: Details | None = None,
    has_large_products: Callable[..., bool] = lambda: False,
) -> Callable[[Fit], Fit]:
    """Declare the aggregate `NAME(y, predictors, options..., weight, balanced, seed)`.

    The function gets one group's `Training` rows, and whichever options it names. It returns what it has `Learned`,
    or raises `CannotFit`. `fields` are its own in the model's STRUCT, and `check` is as in `@aggregate`.

    `chooses` names the options that say how closely to fit. If a call gives none of them, `Training.holds_back` is set.
    `has_large_products` says, from the options that it names, whether BLAS may use several threads.
    """

    def check_all(**values: Any) -> None:
        if values["balanced"] and not values["y"][0].is_label:
            raise WrongCall(
                "balanced is for classifiers, but y is a number. Cast 0 and 1 with ::BOOLEAN, and other classes with "
                "::VARCHAR."
            )
        check(**pick(check, values))

    def declare(fit: Fit) -> Fit:
        @wraps(fit)
        def finish(samples: Samples, all_rows: np.ndarray, **values: Any) -> Blocks:
            holds_back = all(values[name] is None for name in chooses)
            with nullcontext() if has_large_products(**pick(has_large_products, values)) else ONE_BLAS_THREAD:
                return _models(fit, form, samples, all_rows, values | {"holds_back": holds_back})

        asked = ["samples", "all_rows", "predictors", "balanced", "seed", *chooses, *names_asked_for(fit, skip=1)]
        kept = Values(FEATURES, target, WEIGHT, requires=(target, WEIGHT) if form.takes_gaps else None)
        aggregate(
            target, FEATURES, *options, CASES, BALANCED, SEED,
            state=(kept, Count(requires=())),
            returns=lambda y: model_shape(target if y[0].is_label else None, fields),
            check=_asking_for(["y", "balanced", *names_asked_for(check)], check_all),
        )(_asking_for(asked, finish))  # fmt: skip
        measures = [name for name, type in fields.fields.items() if type in (DOUBLE, INTEGER)]
        learned_kind(fit.__name__, title, form, measures, details)
        return fit

    return declare
