"""Checks of a declaration. Compiled code trusts it, so a slip that got past them could end the process.

They run on import. What depends on a call's arguments, as a `state` that is a function does, is checked at bind time.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from duckstat.accumulators.base import Accumulator, Part
from duckstat.accumulators.higher_moments import HigherMoments
from duckstat.accumulators.moments import Moments
from duckstat.accumulators.per_label import PerLabel
from duckstat.accumulators.sums import Sum
from duckstat.accumulators.values import Values
from duckstat.declare.declaring import names_asked_for
from duckstat.declare.fits import Fit, WholeFit
from duckstat.declare.options import Choice, Constant, LabelOf
from duckstat.declare.parameters import Columns, Number
from duckstat.declare.shapes import List, Map, Struct
from duckstat.engine.api.sqltypes import BOOLEAN, DOUBLE, INTEGER, SqlType
from duckstat.engine.calls.derived import Derived
from duckstat.engine.calls.function import REQUIRED, Parameter
from duckstat.engine.calls.messages import WrongDeclaration


def _parameters_in(source: Any) -> Iterator[Parameter]:
    """Those that an accumulator or a derived column reads, at any depth."""
    match source:
        case Parameter():
            yield source
        case Derived():
            yield from _parameters_in(source.operands)
        case Accumulator():
            yield from _parameters_in(list(vars(source).values()))
        case list() | tuple():
            for each in source:
                yield from _parameters_in(each)


def _is_lazy(parameter: Parameter) -> bool:
    """Whether its columns are read only once a fit asks for them."""
    return isinstance(parameter, Columns) and parameter.spare_allowed


def _refuses_its_default(parameter: Parameter) -> bool:
    default = parameter.default
    if default is REQUIRED or default is None:
        return False
    if isinstance(parameter, Choice):
        return default not in parameter.among
    if isinstance(parameter, Constant) and isinstance(default, int | float):
        return default not in parameter.domain
    return type(default) not in (bool, int, float, str, list)


class Declaration:
    """A function's name and parameters, against which the rest of what it declares is checked."""

    def __init__(self, name: str, parameters: Sequence[Parameter]) -> None:
        self._name = name
        self._parameters = parameters
        self._names = [parameter.name for parameter in parameters]

    def _wrong(self, problem: str) -> WrongDeclaration:
        return WrongDeclaration(f"{self._name} is declared wrongly: {problem}.")

    def _require(self, name: str, what_names_it: str) -> None:
        if name not in self._names:
            raise self._wrong(f"{what_names_it} {name}, but the parameters are ({', '.join(self._names)})")

    def check_parameters(self) -> None:
        seen = set()
        for parameter in self._parameters:
            if parameter.name.lower() in seen:
                raise self._wrong(f"it has two parameters named {parameter.name}")
            seen.add(parameter.name.lower())
            if _refuses_its_default(parameter):
                raise self._wrong(f"{parameter.name} cannot have the default {parameter.default!r}")
            if isinstance(parameter, LabelOf):
                self._require(parameter.of, f"{parameter.name} is a label of")
        for first, second in pairwise(self._parameters):
            if first.takes_the_rest:
                raise self._wrong(f"{first.name} takes the rest of the arguments, so it must come last")
            if first.by_name and not second.by_name:
                raise self._wrong(f"{second.name} has a position, so it must come before the named-only {first.name}")
            if first.default is not REQUIRED and second.default is REQUIRED:
                raise self._wrong(f"{second.name} is required, so it must come before the optional {first.name}")

    def check_asks(self, role: str, function: Any, skip: int = 0, also: Sequence[str] = ()) -> None:
        """A function gets `skip` arguments, and then the parameters that it names, or those in `also`."""
        names = names_asked_for(function)
        if len(names) < skip:
            raise self._wrong(f"{role} is given {skip} arguments before any option, but takes {len(names)}")
        for name in names[skip:]:
            if name not in also:
                self._require(name, f"{role} asks for")

    def _check_reads(self, role: str, source: Any) -> None:
        for parameter in _parameters_in(source):
            self._require(parameter.name, f"{role} reads")
            if _is_lazy(parameter):
                raise self._wrong(f"{role} reads {parameter.name}, which is for a scalar that applies a fit")

    def check_shape(self, shape: Any) -> None:
        match shape:
            case Parameter():
                self._require(shape.name, "returns has the type of")
            case Struct():
                for field in shape.fields.values():
                    self.check_shape(field)
            case List():
                self.check_shape(shape.element)
            case Map():
                self.check_shape(shape.key)
                self.check_shape(shape.value)
            case _ if not isinstance(shape, SqlType):
                raise self._wrong(f"returns has {shape!r}, which is no type, Struct, List, Map or parameter")

    def _check_returns(self, returns: Any, also: Sequence[str] = ()) -> None:
        if callable(returns):
            self.check_asks("returns", returns, also=also)
        else:
            self.check_shape(returns)

    def check_state(self, items: Sequence[Any], finish: Callable[..., Any]) -> None:
        for item in items:
            for each in item if isinstance(item, list) else [item]:
                if each is not None and not isinstance(each, Accumulator):
                    raise self._wrong(f"state has a {type(each).__name__}, which is no accumulator")
        self._check_reads("state", items)
        self.check_asks("the function", finish, skip=len(items), also=["threads"])

    def check_parts(self, parts: Sequence[Part]) -> None:
        """How many columns a parameter has is known only once it is bound. An option has none."""
        for part in parts:
            kind = type(part.accumulator)
            if issubclass(kind, Sum | Moments | HigherMoments) and len(part.columns) != 1:
                raise self._wrong(f"{kind.__name__} takes one column, but is given {len(part.columns)}")
            if issubclass(kind, Values | PerLabel) and not part.columns:
                raise self._wrong(f"{kind.__name__} is given no column")
            if len(part.weight) > 1:
                raise self._wrong(f"the weight of {kind.__name__} has {len(part.weight)} columns")
            if part.inner:
                self.check_parts([part.inner])

    def check_aggregate(self, finish: Callable[..., Any], state: Any, returns: Any, checks: Sequence[Any]) -> None:
        self.check_parameters()
        sums_by_a_fit = any(isinstance(each, Fit) and each.is_summed for each in self._parameters)
        for parameter in self._parameters:
            if (_is_lazy(parameter) or isinstance(parameter, Fit)) and not sums_by_a_fit:
                raise self._wrong(f"{parameter.name} is for a scalar that applies a fit, and not for an aggregate")
        self._check_returns(returns, also=["threads"])
        for check in checks:
            self.check_asks("check", check, also=["threads"])
        if callable(state):
            self.check_asks("state", state, also=["threads"])
        else:
            self.check_state(state if isinstance(state, tuple) else (state,), finish)

    def check_scalar(self, returns: Any, applies_fit: bool) -> None:
        self.check_parameters()
        self._check_returns(returns)
        fits = [each for each in self._parameters if isinstance(each, Fit) and not isinstance(each, WholeFit)]
        if applies_fit and len(fits) != 1:
            raise self._wrong(f"@applies_fit needs one Fit among the parameters, but there are {len(fits)}")
        for parameter in self._parameters:
            if not applies_fit and (_is_lazy(parameter) or parameter in fits):
                raise self._wrong(f"{parameter.name} is read only with @applies_fit")

    def check_rowwise(self, function: Callable[..., float], returns: SqlType, check: Derived | None) -> None:
        arity = len(names_asked_for(function))
        has_a_column_each = all(type(each) is Number and each.default is not None for each in self._parameters)
        if has_a_column_each and arity != len(self._parameters):
            raise self._wrong(f"the function takes {arity} numbers, but the parameters are ({', '.join(self._names)})")
        self._check_reads("check", check)
        if returns not in (DOUBLE, INTEGER, BOOLEAN):
            raise self._wrong(f"returns is {returns}, but compiled code writes only DOUBLE, INTEGER or BOOLEAN")
