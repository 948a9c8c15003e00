"""The arguments that say how a regression's rows depend on one another, and so which standard errors it gets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from duckstat.accumulators.base import Source
from duckstat.declare import (
    NOT_NEGATIVE,
    VARCHAR,
    Choice,
    Column,
    Columns,
    Constant,
    Label,
    Number,
    Values,
    WrongCall,
    spell,
    whole_numbers,
)
from duckstat.declare.extending import Argument, Call, Id
from duckstat.modelling.predictors import Terms

MOST_WAYS = 4  # of clustering


@dataclass(frozen=True)
class _Grouping(Label):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        columns = super().bind(call, argument)
        if columns and argument.type == VARCHAR and argument.constant() is not None:
            raise WrongCall(f"{self.name} is a constant, which all rows share. Write the column's name without quotes.")
        return columns


@dataclass(frozen=True)
class _Cluster(_Grouping):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type.id == Id.STRUCT:
            columns = Columns(self.name, labels="all").bind(call, argument)
            if len(columns) > MOST_WAYS:
                raise WrongCall(f"cluster has {len(columns)} columns, but the limit is {MOST_WAYS}.")
            return columns
        if argument.type.has_several_values:
            raise WrongCall(f"cluster is {argument.type}, but must be a label, or several as in struct_pack(a, b).")
        return super().bind(call, argument)


@dataclass(frozen=True)
class _OneCluster(_Grouping):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type.has_several_values:
            raise WrongCall("cluster has several columns, but here it takes one. If they are nested, pass the widest.")
        return super().bind(call, argument)


@dataclass(frozen=True)
class _Time(Label):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type == VARCHAR:
            raise WrongCall("time is text, which has no order in time. Convert it, as with strptime().")
        return super().bind(call, argument)


SE = Choice(
    "se",
    "classic",
    among=("classic", "hac", "hc0", "hc1", "hc2", "hc3"),
    doc="The [standard errors](../panels.md#choose-the-errors). All but the classic ones keep the rows in memory.",
)
CLUSTER = _Cluster("cluster", None, doc="A label that rows share if they are not independent, or a STRUCT of several.")
TIME = _Time("time", None, by_name=True, doc="For `'hac'`, the row's date or number in time.")
LAGS = Constant(
    "lags",
    None,
    by_name=True,
    domain=whole_numbers(0, 1_000_000),
    doc="For `'hac'`, over how many times errors may persist. By default 4·(times / 100)^(2/9), rounded down.",
)
SAMPLING_WEIGHT = Number(
    "sampling_weight",
    None,
    by_name=True,
    domain=NOT_NEGATIVE,
    sample="",
    doc="How many of the population the row of a [survey](../panels.md#surveys) stands for.",
)
STRATA = _Grouping("strata", None, by_name=True, doc="The stratum of a survey from which the row was drawn.")
SAMPLING_UNIT = _OneCluster("cluster", None, by_name=True, doc="The unit that a survey drew, if that is not the row.")
ONE_WAY_CLUSTER = SAMPLING_UNIT.but(doc="A label that rows share if they are not independent.")
NAMED_ERROR_OPTIONS = (TIME, LAGS, SAMPLING_WEIGHT, STRATA)


@dataclass(frozen=True)
class Errors:
    """Those arguments of a call."""

    se: str = "classic"
    cluster: Sequence[Column] = ()
    time: Sequence[Column] = ()
    lags: int | None = None
    sampling_weight: Sequence[Column] = ()
    strata: Sequence[Column] = ()
    is_survey: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        given = {each.name: options[each.name] for each in fields(cls) if each.name in options}
        return cls(**given, is_survey=bool(given.get("sampling_weight") or given.get("strata")))

    @property
    def name(self) -> str:
        """For the field `se`."""
        if self.is_survey:
            return "survey"
        if self.cluster:
            return "cr3" if self.se == "hc3" else "cr1"
        return self.se

    @property
    def are_classic(self) -> bool:
        return self.name == "classic"


def kept_values(*sources: Source) -> Callable[[list[Column], list[Column]], Values]:
    """For `state`: these with the columns of the errors.

    A survey keeps the rows that have gaps too, since their units were drawn all the same.
    """

    def state(sampling_weight: list[Column], strata: list[Column]) -> Values:
        requires = (CLUSTER, SAMPLING_WEIGHT, STRATA) if sampling_weight or strata else None
        return Values(*sources, CLUSTER, TIME, SAMPLING_WEIGHT, STRATA, requires=requires)

    return state


def _check_hac(errors: Errors) -> None:
    if errors.se != "hac" and (errors.time or errors.lags is not None):
        raise WrongCall("time and lags are only for errors that persist. Add se := 'hac', or leave them out.")
    if errors.se == "hac" and not errors.time:
        raise WrongCall("se is 'hac', which needs each row's time, as in time := day.")


def check_errors(se: str, lags: int | None, predictors: Terms, **options: Any) -> None:
    errors = Errors.of(options | {"se": se, "lags": lags})
    if errors.cluster and errors.se not in ("classic", "hc1", "hc3"):
        raise WrongCall(f"se is {spell(errors.se)}, but with cluster leave it out, or for the jackknife pass 'hc3'.")
    _check_hac(errors)
    if errors.is_survey and errors.se != "classic":
        raise WrongCall(f"se is {spell(errors.se)}, but a survey's errors follow from its design. Leave se out.")
    if errors.is_survey and len(errors.cluster) > 1:
        raise WrongCall("cluster has several columns, but in a survey it is the one unit that was drawn first.")
    if errors.is_survey and options["weight"]:
        raise WrongCall("weight is not for a survey. Pass the weights as sampling_weight alone.")
    if errors.se in ("hc2", "hc3") and predictors.first_stage:
        raise WrongCall(f"se is {spell(errors.se)}, which is not for instruments. Pass 'hc1', or cluster alone.")
    if errors.name in ("hc2", "hc3") and predictors.absorbed:
        raise WrongCall(f"se is {spell(errors.se)}, which needs cluster beside absorbed effects. Or pass 'hc1'.")
