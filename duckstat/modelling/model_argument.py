"""The argument of a verb: a stored model of any kind that can do what the verb needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from duckstat.accumulators.fit_sums import FitSums, LoadedFits
from duckstat.declare.fits import Fit, WholeFit
from duckstat.engine.api.sqltypes import Id, SqlType
from duckstat.engine.calls.call import Argument, Call
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.catalog import import_all, registered
from duckstat.engine.fits.argument import FitArgument
from duckstat.engine.fits.scorers import Scorer
from duckstat.engine.fits.stored import Stored
from duckstat.engine.fits.wide_labels import original_of
from duckstat.modelling.kinds import Kind, all_kinds, load_model
from duckstat.modelling.old_formats import guessed_predictions
from duckstat.modelling.protocols import Prediction, Predicts

K = TypeVar("K", bound=Kind)

_READ_OF_ALL_KINDS = ("kind", "version", "fills")


def _kinds_in(type: SqlType) -> list[type[Kind]]:
    """Those that a column of this type may hold. A model of any other is refused as it is loaded."""
    fields = dict(type.children)
    return [kind for kind in all_kinds().values() if all(name in fields for name in kind.needed_fields(version=1))]


def _behind_a_digest(type: SqlType) -> list[str]:
    """The fields that need not be compared to tell two models apart."""
    kinds = _kinds_in(type)
    behind = {name for kind in kinds for name in kind.behind_digest}
    read = {path.partition(".")[0] for kind in kinds for path in kind.reads}
    return [name for name, _ in type.children if name in behind and name not in read]


def _not_deciding(type: SqlType) -> Iterator[str]:
    """The fields, and the columns of tables, that make no difference to what the models in a column predict."""
    paths = {*_READ_OF_ALL_KINDS, *(path for kind in _kinds_in(type) for path in kind.reads)}
    for name, field in type.children:
        if name in paths or original_of(name):
            continue
        if field.id == Id.LIST and any(path.startswith(f"{name}.") for path in paths):
            yield from {f"{name}.{column}" for column, _ in field.element.children} - paths
        else:
            yield name


def _or(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}" if len(names) > 1 else names[0]


@dataclass(frozen=True, kw_only=True)
class AnyModel(Fit, Generic[K]):
    """`can` is the protocol that the verb needs."""

    can: type[K]
    made_by: str = "ols"
    fields: tuple[str, ...] = ("kind",)
    wanted: str = ""  # the kinds that have it, in words, if they are too many to list
    instead: str = ""  # advice for a model that lacks the protocol

    def load(self, stored: Stored) -> K:
        model = load_model(stored)
        if isinstance(model, self.can):
            return model
        able = sorted(name for name, kind in all_kinds().items() if issubclass(kind, self.can))
        wanted = self.wanted or f"from {_or(able)}"
        advice = f" Use {model.applied_by}." if model.applied_by else f" {self.instead}".rstrip()
        raise WrongCall(f"{self.name} is from {model.name}, but must be {wanted}.{advice}")

    def fitted(self, stored: Stored | None) -> K | None:
        """None for a model that is NULL, or could not be fitted."""
        model = None if stored is None else self.load(stored)
        return model if model is not None and model.is_fitted else None


@dataclass(frozen=True, kw_only=True)
class WholeModel(AnyModel[K], WholeFit):
    """For a `@scalar`, which gets the batch's `DistinctFits`."""

    def unread_in(self, type: SqlType) -> list[str]:
        return _behind_a_digest(type)


@dataclass(frozen=True, kw_only=True)
class AppliedModel(AnyModel[K]):
    """For `@applies_fit`. Each row's model is hashed, which is quicker if the verb `only_predicts`."""

    only_predicts: bool = False

    def bind(self, call: Call, argument: Argument) -> FitArgument:
        type = argument.type
        kinds = all_kinds().values()
        needed = {*_READ_OF_ALL_KINDS, *(name for kind in kinds for name in kind.needed_fields())}
        self.check_type(type, needed)
        if self.only_predicts:
            model = FitArgument(self.name, argument, needed, set(_not_deciding(type)))
        else:
            readable = [name for name, field in type.children if field.is_readable]
            model = FitArgument(self.name, argument, readable, _behind_a_digest(type))
        in_column = [kind for kind in _kinds_in(type) if issubclass(kind, Predicts)]
        for place, (name, field) in enumerate(type.children):
            if field.id == Id.BLOB and any(kind.row_field == name for kind in in_column):
                is_compared = any(name in kind.reads for kind in in_column)
                model.read_in_each_row(call, argument, place, is_compared)
        return model


def verbs() -> dict[str, type[Kind]]:
    """The protocol that each verb needs, by the verb's name."""
    import_all()
    takers = (function for function in registered.values() if function.is_public and function.parameters)
    return {each.name: each.parameters[0].can for each in takers if isinstance(each.parameters[0], AnyModel)}


def predictions_in(type: SqlType) -> set[Prediction]:
    """What the models in a column predict. A query's result type is settled from this, before any `kind` is read."""
    fields = dict(type.children)
    told = dict(fields["predicts"].children) if "predicts" in fields else {}
    return {each for each in Prediction if each in told} or guessed_predictions(fields)


@dataclass(frozen=True, kw_only=True)
class SummingModel(AnyModel[K]):
    """For an aggregate, which keeps `FitSums` of it."""

    is_summed = True

    def bind(self, call: Call, argument: Argument) -> Any:
        self.check_type(argument.type, self.fields)
        if not argument.type.is_readable:
            raise self.refusal(argument.type)
        return [LoadedFits.add_to(call, self.name, argument, _behind_a_digest(argument.type))]

    def sums(self, model: list[Column], make: Callable[[K], Scorer]) -> FitSums:
        """`make` gives the scorer that adds up a fitted model's rows."""

        def load(stored: Stored) -> Scorer | None:
            fitted = self.fitted(stored)
            return None if fitted is None else make(fitted)

        if isinstance(fits := model[0].arrow_values, LoadedFits):
            fits.load = load
        return FitSums(self)
