"""The decorator that turns a function of one group's rows into an aggregate, and registers its kind of model."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    DOUBLE,
    SEED,
    WEIGHT,
    Column,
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
    interruptible,
    whole_numbers,
)
from duckstat.declare.checking import Declaration
from duckstat.declare.declaring import pick
from duckstat.declare.extending import Argument, Call, Id, Parameter
from duckstat.functions.learning.copied_outcome import copy_of_outcome, refusal_of, refuse_if_in_all_groups
from duckstat.functions.learning.kinds import Learned, LearnedModel, model_shape
from duckstat.functions.learning.libraries import import_scikit_learn, without_warnings
from duckstat.functions.learning.training import Group, groups_of
from duckstat.modelling import MISSING, CannotFit, each_group, model
from duckstat.modelling.predictors import NAMED_FORMULA, Predictors, require_terms
from duckstat.runtime.blas import ONE_BLAS_THREAD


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


@dataclass(frozen=True, kw_only=True)
class _Features(Predictors):
    def columns(self, call: Call) -> list[Column]:
        """Without a formula, they keep the STRUCT's order, which is that of stored states."""
        columns = super().columns(call)
        has_formula = call.values[self.name].formula.text is not None
        return columns if has_formula else sorted(columns, key=lambda column: column.index)


TARGET = _Target(
    "y", sample=("{number}", "{label}"), doc="A number to predict, or a class: BOOLEAN, text, ENUM or UUID."
)
FEATURES = _Features("predictors", labels="text", doc="A STRUCT of numbers, dates, text and ENUMs.")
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


def _about(group: Group) -> Fields:
    if group.classes is None:
        return {"n": group.n}
    return {"n": group.n, "classes": Lists(np.array([len(group.classes)]), group.classes)}


def _models(fit: Fit, kind: type[LearnedModel], samples: Samples, holds_back: bool, values: dict[str, Any]) -> Fields:
    """The groups share the threads. Even a single one gets a thread of its own, which an interrupt can leave behind."""
    groups = groups_of(samples, values["predictors"], drops_ids=kind.takes_gaps)
    threads_each = max(samples.threads // len(groups), 1)
    copies = [copy_of_outcome(group) for group in interruptible(groups)]
    refuse_if_in_all_groups(copies, groups)

    def model_of(place: int) -> Fields:
        if copy := copies[place]:
            raise CannotFit(refusal_of(copy, groups[place]))
        rows = groups[place].training(values["balanced"], values["seed"], threads_each, holds_back)
        return fit(rows, **pick(fit, values, skip=1)).stored(groups[place].predictors, groups[place].terms)

    with without_warnings():
        return each_group(model_of, range(len(groups)), samples.threads, about=lambda place: _about(groups[place]))


def _check_balanced(y: list[Column], balanced: bool) -> None:
    if balanced and not y[0].is_label:
        raise WrongCall(
            "balanced is for classifiers, but y is a number. Cast 0 and 1 with ::BOOLEAN, and other classes with "
            "::VARCHAR."
        )


def learner(
    *options: Parameter,
    kind: type[LearnedModel],
    chooses: tuple[str, ...],
    fields: Struct = Struct(),
    last_fields: Struct = Struct(),
    check: Callable[..., None] = import_scikit_learn,
    target: Parameter = TARGET,
    has_large_products: Callable[..., bool] = lambda: False,
) -> Callable[[Fit], Fit]:
    """Declare the model `NAME(y, predictors, options..., weight, balanced, seed, formula, named-only options...)`.

    The function gets one group's `Training` rows, and whichever options it names. It returns what it has `Learned`,
    or raises `CannotFit`. `fields` are its own in the model's STRUCT, or if gained since a release, `last_fields`.
    `check` is as in `@aggregate`.

    `chooses` names the options that say how closely to fit. If a call gives none of them, `Training.holds_back` is set.
    `has_large_products` says, from the options that it names, whether BLAS may use several threads.
    """
    positional = [option for option in options if not option.by_name]
    named = [option for option in options if option.by_name] + ([] if kind.takes_gaps else [MISSING])
    parameters = target, FEATURES, *positional, WEIGHT, BALANCED, SEED, NAMED_FORMULA, *named
    kept = Values(FEATURES, target, WEIGHT, requires=(target, WEIGHT) if kind.takes_gaps else None)

    def declare(fit: Fit) -> Fit:
        Declaration(fit.__name__, parameters).check_asks("the function", fit, skip=1)

        @model(
            *parameters,
            kind=kind,
            state=(kept, Count(requires=())),
            returns=lambda y: Struct(model_shape(target if y[0].is_label else None, fields), last_fields),
            check=(require_terms, _check_balanced, check),
            counting=None,
            named_after=fit,
        )
        def fit_groups(samples: Samples, all_rows: np.ndarray, **values: Any) -> Fields:
            holds_back = all(values[name] is None for name in chooses)
            with nullcontext() if has_large_products(**pick(has_large_products, values)) else ONE_BLAS_THREAD:
                models = _models(fit, kind, samples, holds_back, values)
            return models | {"n_missing": all_rows - samples.n, "formula": values["predictors"].formula.text}

        return fit

    return declare
