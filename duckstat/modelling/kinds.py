"""The kinds of model that `predict` knows. Each registers itself, beside the aggregate that fits it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from duckstat.declare.fits import Fit, WholeFit
from duckstat.engine.api.sqltypes import Id, SqlType
from duckstat.engine.calls.call import Argument, Call
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.domains import whole_numbers
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.catalog import import_all
from duckstat.engine.fits.argument import FitArgument
from duckstat.engine.fits.scorers import Scorer
from duckstat.engine.fits.stored import Stored
from duckstat.modelling.description import Description
from duckstat.modelling.frame import FORMAT_VERSION
from duckstat.numerics.inference import Fields

LoadModel = Callable[[Stored, list[Column]], Scorer | None]
Describe = Callable[[Stored], Description]
Importance = Callable[[Stored], dict[str, float] | None]


class CannotFit(Exception):
    """The group gets no model. The message becomes its `note`."""

    def __init__(self, note: str, fields: Fields | None = None) -> None:
        super().__init__(note)
        self.fields = fields or {}


class Gives(Enum):
    """What the outputs of a kind's scorer mean."""

    NUMBER = "the prediction"
    LOG_ODDS = "the log-odds of yes"
    CLASS = "for each of the model's `classes`, its log-probability up to a constant"
    CLUSTER = "the number of the row's cluster, or -1 for none"
    MEMBERSHIPS = "for each cluster, the log of the row's membership, up to a constant"
    NUMBER_OR_CLASS = "CLASS if the model has `classes`, and otherwise NUMBER"

    def settled(self, has_classes: bool) -> "Gives":
        if self != Gives.NUMBER_OR_CLASS:
            return self
        return Gives.CLASS if has_classes else Gives.NUMBER

    @property
    def family(self) -> "Gives":
        """Kinds of one family predict the same type."""
        return {Gives.LOG_ODDS: Gives.NUMBER, Gives.MEMBERSHIPS: Gives.CLUSTER}.get(self, self)


@dataclass(frozen=True)
class Kind:
    gives: Gives
    recognised_by: str
    fields: tuple[str, ...]
    load: LoadModel
    describe: Describe
    row_field: str = ""
    explain: LoadModel | None = None
    importance: Importance | None = None


@dataclass(frozen=True)
class _KindWithoutScores:
    describe: Describe
    use: str
    recognised_by: str


_NOT_ALWAYS_STORED = ("classes", "intercept", "scale", "whitening")  # by the kinds that read them
_KINDS: dict[str, Kind] = {}
_WITHOUT_SCORES: dict[str, _KindWithoutScores] = {}


def all_kinds() -> dict[str, Kind]:
    """By name. A kind registers itself when its module is imported."""
    import_all()
    return _KINDS


def _kinds_without_scores() -> dict[str, _KindWithoutScores]:
    import_all()
    return _WITHOUT_SCORES


def _claims(kind: Kind, other: Kind) -> bool:
    """Whether the other kind's models would be given this one's type of prediction, which is not theirs."""
    if kind.recognised_by not in other.fields or kind.gives.family == other.gives.family:
        return False
    return kind.recognised_by != "classes" or other.gives != Gives.NUMBER_OR_CLASS


def model_kind(
    fit: Callable[..., Any] | str,
    gives: Gives,
    recognised_by: str,
    also_reads: tuple[str, ...] = (),
    *,
    describe: Describe,
    row_field: str = "",
    explain: LoadModel | None = None,
    importance: Importance | None = None,
) -> Callable[[LoadModel], LoadModel]:
    """Register `load(model, given)` for the models whose `kind` is the name of the aggregate `fit`.

    It gets a stored model and the columns to be scored. It checks every shape, and returns a `Scorer`, or None for a
    model that could not be fitted. It can read `kind`, `version`, `predictors`, `formula` and the fields named here.
    `describe` gets all of a model, and says what `model_summary` is to show. A `row_field` is a BLOB of which
    the loader may read only the length. It joins the given columns as `model.NAME`.

    `explain` loads the scorer of `contributions`, whose notes name the terms. For the prediction, or for each class,
    it gives the base and then each term. Of two classes it may give only the second. `importance` weighs each term.

    A query's result type is settled before any `kind` is seen, so it follows from whether the model has the
    field `recognised_by`. No kind that predicts another type may have that field.
    """

    name = fit if isinstance(fit, str) else fit.__name__

    def register(load: LoadModel) -> LoadModel:
        new = Kind(gives, recognised_by, (recognised_by, *also_reads), load, describe, row_field, explain, importance)
        for old_name, old in _KINDS.items():
            if _claims(new, old) or _claims(old, new):
                raise ValueError(f"{name} could not be told from {old_name} by its fields. Rename one.")
        _KINDS[name] = new
        return load

    return register


def kind_without_scores(fit: Callable[..., Any], describe: Describe, use: str, recognised_by: str) -> None:
    """Register a kind that `model_summary` takes and `predict` does not. `use` is the call that applies it."""
    _WITHOUT_SCORES[fit.__name__] = _KindWithoutScores(describe, use, recognised_by)


def refuse_kinds_without_scores(type: SqlType) -> None:
    for kind in _kinds_without_scores().values():
        if kind.recognised_by in dict(type.children):
            raise WrongCall(f"model is of a kind that predict does not take. Use {kind.use}.")


def _fields_of_all_kinds() -> list[str]:
    return list(dict.fromkeys(name for kind in all_kinds().values() for name in kind.fields))


def check_version(model: Stored) -> None:
    if model.has("version") and (version := model.number("version", whole_numbers(1))) > FORMAT_VERSION:
        raise WrongCall(f"model.version is {version:.0f}, so a later duckstat made it. Upgrade duckstat.")


def kind_of(model: Stored) -> Kind:
    check_version(model)
    if other := _kinds_without_scores().get(model.text("kind")):
        raise WrongCall(f"model is from {model.text('kind')}, which scores no rows. Use {other.use}.")
    kind = all_kinds()[model.text("kind", all_kinds())]
    needed = kind.fields if model.has("version") else [kind.recognised_by]  # version 1 had fewer
    model.require(*(name for name in needed if name not in _NOT_ALWAYS_STORED))
    for field in _fields_of_all_kinds():
        if model.has(field) and field not in kind.fields:
            raise model.wrong("kind", f"that of a model which has the field {field}")
    return replace(kind, gives=kind.gives.settled(model.has("classes")))


def description_of(model: Stored) -> Description:
    if other := _kinds_without_scores().get(model.text("kind")):
        check_version(model)
        return other.describe(model)
    return kind_of(model).describe(model)


_BEHIND_A_DIGEST = ("frame", "arrays")  # so a model is recognised without reading them


@dataclass(frozen=True, kw_only=True)
class Model(Fit):
    """A stored model of any kind."""

    made_by: str = "ols"
    fields: tuple[str, ...] = ("kind",)
    unread: tuple[str, ...] = ("term", "std_error", "statistic", "p_value", "ci_low", "ci_high", *_BEHIND_A_DIGEST)

    @property
    def all_fields(self) -> tuple[str, ...]:
        return *self.fields, *self.optional, "predictors", "version", "formula", *_fields_of_all_kinds()

    def bind(self, call: Call, argument: Argument) -> FitArgument:
        model = super().bind(call, argument)
        row_fields = {kind.row_field for kind in all_kinds().values()}
        for field, (name, type) in enumerate(argument.type.children):
            if name in row_fields and type.id == Id.BLOB:
                model.read_in_each_row(call, argument, field)
        return model


WHOLE_MODEL = WholeFit("model", made_by="ols", fields=("kind",), unread=_BEHIND_A_DIGEST, doc="A stored model.")
