"""The decorator that turns a Python function into a SQL aggregate."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from duckstat.accumulators.base import Accumulator, Given, States
from duckstat.accumulators.sums import Count
from duckstat.accumulators.values import Values
from duckstat.declare.checking import Declaration
from duckstat.declare.declaring import Returns, evaluate, identity, names_asked_for, pick
from duckstat.declare.group_options import GroupOptions
from duckstat.declare.options import Option
from duckstat.declare.shapes import fixed_type, resolve
from duckstat.declare.states import register_with_twin
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.function import Aggregate, Parameter
from duckstat.engine.calls.replay import Replay
from duckstat.engine.calls.results import Blocks, as_arrow
from duckstat.engine.fits.wide_labels import add_copies, with_copies
from duckstat.numerics.inference import Fields
from duckstat.runtime.threads import interruptible

F = TypeVar("F", bound=Callable[..., Any])
Item = Accumulator | list[Accumulator] | None
State = Item | tuple[Item, ...]
Checks = Callable[..., Any] | tuple[Callable[..., Any], ...]


class Counting(NamedTuple):
    """The accumulators from which the fields `n` and `n_missing` follow."""

    all_rows: Accumulator
    complete_rows: Accumulator

    def added_later(self) -> "Counting":
        return Counting(self.all_rows.added_later(), self.complete_rows.added_later())


COUNTING = Counting(Count(requires=()), Count())


@dataclass(frozen=True)
class Guard:
    """One more accumulator, and a function that raises if what that reads as is wrong."""

    accumulator: Accumulator
    check: Callable[[Any], None]


class Revision(NamedTuple):
    """Some groups' rows, after a change that depends on all the rows of each, such as filling gaps with their mean."""

    places: np.ndarray  # of the groups in their batch
    sizes: np.ndarray
    replay: Replay
    fields: Fields  # that their results gain


Reviser = Callable[[Replay, np.ndarray], Iterable[Revision]]  # from the rows of a batch, and how many each group has
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Statistic:
    """What `@aggregate` was given."""

    finish: Callable[..., Any]
    parameters: tuple[Parameter, ...]
    state: State | Callable[..., State]
    returns: Returns
    checks: tuple[Callable[..., Any], ...]
    counting: Counting | None
    reviser: Callable[..., Reviser | None] | None

    def _items(self, values: Mapping[str, Any]) -> tuple[Item, ...]:
        state = evaluate(self.state, values)
        return state if isinstance(state, tuple) else (state,)

    def _finisher(self, states: States, values: Mapping[str, Any]) -> Callable[[np.ndarray], Any]:
        """From the addresses of some groups' states to their results, under these options."""
        for check in self.checks:
            evaluate(check, values)
        items = self._items(values)
        options = pick(self.finish, values, skip=len(items))

        def view(item: Item, addresses: np.ndarray) -> Any:
            if isinstance(item, list):
                return [view(each, addresses) for each in item if each.is_read]
            return None if item is None else states.read(item, addresses, values)

        def finish(addresses: np.ndarray) -> Any:
            results = self.finish(*(view(item, addresses) for item in items), **options)
            if self.counting is None:
                return results
            all_rows, complete_rows = (states.read(each, addresses) for each in self.counting)
            return {"n": complete_rows, "n_missing": all_rows - complete_rows} | results

        return finish

    def _accumulators(self, items: Iterable[Item]) -> list[Accumulator | None]:
        listed: list[Accumulator | None] = []
        for item in items:
            if isinstance(item, list):
                listed += item
            else:
                listed.append(item)
        return [*listed, *(self.counting or ())]

    def _replayed(self, revision: Revision) -> Any:
        replay = revision.replay
        states = States(replay, self._accumulators(self._items(replay.values)))
        columns = replay.all_rows()
        with states.temporary(len(revision.sizes)) as addresses:
            owners = np.repeat(addresses, revision.sizes)
            for start in interruptible(range(0, len(owners), _ROWS_AT_ONCE)):
                some = slice(start, start + _ROWS_AT_ONCE)
                states.update(owners[some], [values[some] for values in columns])
            del columns, owners
            result = self._finisher(states, replay.values)(addresses)
        if revision.fields:  # then the result is a STRUCT's fields too, and not a table
            return result | revision.fields
        return result

    def _revising_finisher(
        self, call: Call, reviser: Reviser, kept: Values, states: States, values: Mapping[str, Any]
    ) -> Callable[[np.ndarray], Any]:
        """As `_finisher`, from kept rows. They are revised, and only then go through the statistic's accumulators."""
        for check in self.checks:
            evaluate(check, values)

        def finish(addresses: np.ndarray) -> Blocks:
            samples = states.read(kept, addresses)
            rows = {column.index: own for column, own in zip(samples.columns, samples.data, strict=True)}
            blocks = []
            places = []
            for revision in interruptible(reviser(Replay(call, values, rows), samples.n)):
                blocks.append((len(revision.places), self._replayed(revision)))
                places.append(revision.places)
            return Blocks(blocks, np.argsort(np.concatenate(places)))

        return finish

    def prepare(self, call: Call, guard: Guard | None = None) -> None:
        values = call.values | {"threads": call.client.threads}
        per_group = GroupOptions(call)
        declaration = Declaration(call.name, self.parameters)
        shape = evaluate(self.returns, values)
        declaration.check_shape(shape)
        type = resolve(shape, call)
        call.result_type = stored_type = with_copies(type)
        has_copies = stored_type != type
        items: list[Item] = []
        for case in per_group.cases(self.state, values):
            items_of_case = self._items(case)
            declaration.check_state(items_of_case, self.finish)
            items += items_of_case
        wanted = self._accumulators(items)
        finisher: Callable[..., Any] = self._finisher
        if reviser := evaluate(self.reviser, values):
            kept = Values(Given(call.argument_columns), requires=())
            wanted = [kept]
            finisher = partial(self._revising_finisher, call, reviser, kept)
        states = States(call, [*wanted, *per_group.accumulators, guard.accumulator if guard else None]).attach_to(call)
        declaration.check_parts(states.parts)
        if per_group.names:
            for check in self.checks:
                if per_group.names.isdisjoint(names_asked_for(check)):
                    evaluate(check, values)
            finish = per_group.finisher(states, type, lambda options: finisher(states, values | options))
        else:
            finish = finisher(states, values)

        def run(addresses: np.ndarray) -> Any:
            if guard:
                guard.check(states.read(guard.accumulator, addresses))
            if not has_copies:
                return finish(addresses)
            return add_copies(stored_type, as_arrow(type, finish(addresses), len(addresses)))

        call.run = run


statistics: dict[str, Statistic] = {}  # by name


def _may_vary(parameter: Parameter, returns: Returns) -> Parameter:
    if (
        isinstance(parameter, Option)
        and not parameter.is_always_constant
        and parameter.name not in names_asked_for(returns)
    ):
        return parameter.but(may_vary=True)
    return parameter


def aggregate(
    *parameters: Parameter,
    state: State | Callable[..., State],
    returns: Returns,
    check: Checks = (),
    counting: Counting | None = None,
    named_after: Callable[..., Any] | None = None,
    reviser: Callable[..., Reviser | None] | None = None,
) -> Callable[[F], F]:
    """Declare an aggregate with the name and docstring of the decorated function, or of the one it is `named_after`.

    The function gets what each accumulator in `state` reads as for a batch of groups, a list for a list, and None for a
    None. Then it gets whichever parameters it names, and if it names `threads`, how many it may use. It returns a
    result for each group, in any form that `engine.calls.results.as_arrow` takes.

    `check`, which may be several, raises `WrongCall` for options that clash. It names parameters likewise, as do
    `state` and `returns` if they are functions. An option may differ between groups unless `returns` names it. The
    function is then called once for each set of options, with the groups that have it.

    With `counting`, the fields `n` and `n_missing` are filled in, unless the function returns them.

    `reviser` names parameters too. If it gives a `Reviser`, that changes the rows before `state` gets them.
    """
    checks = check if isinstance(check, tuple) else (check,)
    parameters = tuple(_may_vary(parameter, returns) for parameter in parameters)

    def declare(finish: F) -> F:
        about = identity(named_after or finish)
        Declaration(about["name"], parameters).check_aggregate(finish, state, returns, checks)
        statistic = statistics[about["name"]] = Statistic(finish, parameters, state, returns, checks, counting, reviser)
        register_with_twin(
            Aggregate(**about, parameters=parameters, result_type=fixed_type(returns), prepare=statistic.prepare)
        )
        return finish

    return declare
