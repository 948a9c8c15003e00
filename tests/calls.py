"""Builds a valid call of any registered function from its declaration, over one sample table."""

from random import Random

import numpy as np
import pytest

from duckstat.declare.fits import Fit, NumberFields
from duckstat.declare.parameters import Label
from duckstat.declare.transforms import Transform
from duckstat.engine.calls.function import REQUIRED, Aggregate, Scalar
from duckstat.engine.catalog import import_all, listings, registered
from duckstat.modelling.predictors import FORMULA, Predictors
from tests.support import load

import_all()
BY_NAME = {name: registered[name] for name in listings}
PUBLIC = [function for function in BY_NAME.values() if function.is_public and ".declare." not in function.module]
# A series needs one row for each time, so those functions have common tests of their own.
OF_SERIES = [function for function in PUBLIC if isinstance(function, Aggregate) and ".series." in function.module]
NO_REPEATS = [*OF_SERIES, BY_NAME["friedman"]]
AGGREGATES = [function for function in PUBLIC if isinstance(function, Aggregate) and function not in NO_REPEATS]
SCALARS = [function for function in PUBLIC if isinstance(function, Scalar)]
NUMBERS, SHARES, LABELS = ["x1", "x2", "x3", "x4"], ["p1", "p2"], ["l1", "l2"]
TRANSFORMS = [function for function in PUBLIC if isinstance(function, Transform)]
LEARNERS = {function.name for function in AGGREGATES if ".learning." in function.module}
# These take milliseconds for each group.
ITERATIVE = LEARNERS | {"factor_analysis", "mca", "recommender", "association_rules"}
ITERATIVE |= {"kmedoids", "fuzzy_cmeans", "hclust", "dbscan"}
# The sample table's columns, by the names that a parameter's `Sample` has for them.
POOLS = {"number": NUMBERS, "share": SHARES, "label": LABELS, "flag": ["yes", "maybe"], "id": ["team"]}


def load_sample(con, rows=120, groups=3):
    """Whole numbers with ties, so that they are the same in every numeric type."""
    random = np.random.default_rng(rows)
    load(
        con,
        "sample",
        i=np.arange(rows),
        g=random.permutation(rows) % groups,
        **{name: random.integers(1, 100, rows).astype(float) for name in NUMBERS},
        **{name: random.integers(1, 64, rows) / 64 for name in SHARES},
        **{name: random.choice(["a", "b"], rows) for name in LABELS},
        maybe=random.random(rows) < 0.5,
        yes=random.random(rows) < 0.5,
        team=random.integers(0, 30, rows),
    )


def sample_of(parameter, is_varied):
    sample = parameter.usual_sample() if parameter.sample is None else parameter.sample
    if isinstance(sample, tuple):
        return sample[is_varied]
    return sample if is_varied or _is_required(parameter) else ""


class Draws:
    """Fills in samples, each time with a column that has not been drawn yet."""

    def __init__(self, arguments):
        self.arguments = arguments
        self.pools = dict(POOLS)
        self.columns = []

    def __getitem__(self, name):
        if name == "row":
            return "i"
        if name not in self.pools:
            return self.arguments[name]
        self.columns.append(next(column for column in self.pools[name] if column not in self.columns))
        return self.columns[-1]

    def fill(self, sample):
        return sample.format_map(self)


class SampleCall:
    """A call of a function with its parameters' samples.

    With `options`, it is the varied call: each choice and flag is changed from its default, each optional column is
    given, and one predictor is text. With `formula`, the predictors come through one that has an interaction, and
    errors are clustered.
    """

    def __init__(self, function, options=False, formula=False):
        self.name = function.name
        self.id = self.name + ("-options" if options else "-formula" if formula else "")
        self.parameters = function.parameters
        self.has_options = options
        self.arguments = {}
        self.options = {}
        self._draws = Draws(self.arguments)
        self.columns = self._draws.columns
        by_name = {each.name: each for each in self.parameters}
        if "positive" in by_name and isinstance(by_name[by_name["positive"].of], Label):
            self._draws.pools["label"] = POOLS["flag"]  # so that the default of `positive` is among them
        for parameter in self.parameters:
            if formula and isinstance(parameter, Predictors):
                self._add_formula(parameter)
            elif _is_required(parameter):
                self.arguments[parameter.name] = self._argument(parameter)
                assert self.arguments[parameter.name], f"{self.name} needs sample= for {parameter.name}"
            elif value := self._argument(parameter):
                self.options[parameter.name] = value
        if formula and "cluster" in by_name:
            self.options["cluster"] = self._draws["id"]

    def _add_formula(self, predictors):
        a, b, label = (self._draws[pool] for pool in ("number", "number", "label"))
        given = self.arguments if _is_required(predictors) else self.options
        given[predictors.name] = f"struct_pack({a}, {b}, {label})"
        self.options["formula"] = f"'{predictors.sample_formula.format(a=a, b=b, label=label)}'"

    def _argument(self, parameter):
        if isinstance(parameter, Fit | NumberFields):
            return f"(SELECT {self._fit(parameter)} FROM sample)"
        return self._draws.fill(sample_of(parameter, self.has_options))

    def _fit(self, parameter):
        """Its sample is the call that makes it. That draws on its own, so the later arguments get the same columns."""
        if sample := sample_of(parameter, self.has_options):
            return Draws({}).fill(sample)
        made = SampleCall(BY_NAME[parameter.made_by], self.has_options)
        if parameter.name == "model":  # whose predictors are to be drawn next, and not its outcome
            for name, pool in self._draws.pools.items():
                self._draws.pools[name] = [column for column in pool if column != made.columns[0]]
        return made

    def sql(self, prefix="", **changed):
        arguments = self.arguments | self.options | changed
        listed = [value if name in self.arguments else f'"{name}" := {value}' for name, value in arguments.items()]
        return f"{self.name}({prefix}{', '.join(listed)})"

    def __str__(self):
        return self.sql()

    def fitted_on(self, source):
        """The call, with any model that it takes fitted on other rows."""
        return str(self).replace("FROM sample", f"FROM {source}")

    def replacing(self, template, among):
        """The sample table, with each column that the call takes from `among` put through a template."""
        changed = [f"{template.format(name)} AS {name}" for name in self.columns if name in among]
        return f"(SELECT * REPLACE ({', '.join(changed)}) FROM sample)" if changed else "sample"


def calls_of(functions):
    """The plain call of each function and, if that differs, the calls with options and with a formula."""
    calls = [SampleCall(each, options) for each in functions for options in (True, False)]
    calls += [SampleCall(each, formula=True) for each in functions if FORMULA.name in {p.name for p in each.parameters}]
    return list({str(call): call for call in calls}.values())


def over(functions):
    return pytest.mark.parametrize("call", calls_of(functions), ids=lambda call: call.id)


def over_cases(functions, cases, is_quick=None):
    """Each call with each of some named cases. By default, the quick suite has three of them, which differ by call."""

    def has_it_by_chance(call, name):
        return name in Random(call.id).sample(list(cases), 3)

    is_quick = is_quick or has_it_by_chance
    pairs = [
        pytest.param(call, case, id=f"{call.id}-{name}", marks=[] if is_quick(call, name) else pytest.mark.full)
        for call in calls_of(functions)
        for name, case in cases.items()
    ]
    return pytest.mark.parametrize(("call", "case"), pairs)


def _is_required(parameter):
    return parameter.default is REQUIRED
