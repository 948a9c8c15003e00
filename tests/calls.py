"""Builds a valid call of any registered function from its declaration, over one sample table."""

from random import Random

import numpy as np
import pytest

from duckstat.declare import options, parameters
from duckstat.declare.fits import Fit
from duckstat.declare.transforms import Transform
from duckstat.engine.calls.function import REQUIRED, Aggregate, Scalar
from duckstat.engine.catalog import import_all, listings, registered
from duckstat.functions.learning.learner import TARGET
from duckstat.functions.recommend.features import Features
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
ITERATIVE = LEARNERS | {"glm", "logistic", "cox", "factor_analysis", "mca", "recommender", "association_rules"}
ITERATIVE |= {"kmeans", "kmedoids", "fuzzy_cmeans", "hclust", "dbscan"}
QUICK = {"n_estimators": "2", "epochs": "2", "hidden": "[3]", "k": "1"}  # options of theirs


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


class SampleCall:
    """The required arguments of a function, filled from the sample table.

    With `options`, each choice and flag is changed from its default, each optional column is given, and one predictor
    is text. With `formula`, the predictors come through one that has an interaction, and errors are clustered.
    """

    def __init__(self, function, options=False, formula=False):
        self.name, self.columns, self.has_options = function.name, [], options
        self.id = self.name + ("-options" if options else "-formula" if formula else "")
        self.parameters, self.formula = function.parameters, "" if formula else None
        self.arguments = {each.name: self._argument(each) for each in self.parameters if _is_required(each)}
        given = {each.name: self._option(each) for each in self.parameters if options and not _is_required(each)}
        self.options = {name: value for name, value in given.items() if value}
        if self.name in LEARNERS:
            self.options |= {each.name: QUICK[each.name] for each in self.parameters if each.name in QUICK}
        if self.formula:
            self.options["formula"] = repr(self.formula)
            if "cluster" in {each.name for each in self.parameters}:
                self.columns.append("team")
                self.options["cluster"] = "team"

    def _option(self, parameter):
        match parameter:
            case options.Choice(name="alternative"):
                return "'greater'"
            case options.Choice(name="link" | "criterion" | "loss" | "library"):
                return None
            case options.Choice(name="metric"):
                return "'manhattan'"
            case Features():
                return f"struct_pack({self._take(NUMBERS)})"
            case options.Choice() if self.name == "decompose":  # whose other method is not robust
                return None
            case options.Choice(name="family"):
                return "'negative_binomial'"
            case options.Choice(among=among):
                return repr([each for each in among if each != parameter.default][-1])
            case options.Flag():
                return str(not parameter.default)
            case parameters.Label(name="unit"):
                return f"{self._take(['team'])} || {self.arguments['grp']}"
            case parameters.Weight():
                return self._take(NUMBERS)
            case parameters.Number(default=None) | parameters.Columns():
                return self._argument(parameter)
        return None

    def _take(self, pool):
        self.columns.append(next(name for name in pool if name not in self.columns))
        return self.columns[-1]

    def _argument(self, parameter):
        match parameter:
            case options.Constant(name="k") if self.name == "factor_analysis":
                return "1"
            case parameters.Columns() if self.name.startswith("factor_analysis"):
                return f"struct_pack({', '.join(self._take(NUMBERS) for _ in NUMBERS)})"
            case parameters.Columns() if self.name == "mca_apply":
                return f"struct_pack({self._take(LABELS)}, {self._take(LABELS)})"
            case parameters.Label(name="stratum"):
                return self._take(["maybe"])
            case parameters.Label(name="treatment"):
                return "i % 3"
            case parameters.Label(name="block"):
                return "i // 3"
            case parameters.Number(name="rate" | "lift"):
                return f"{self._take(SHARES)} / 2"
            case options.Constant(name="eps"):
                return "0.6" if self.has_options else "20"
            case parameters.Label(name="basket"):
                return f"{self._take(['team'])} % 5"
            case parameters.Label(name="user_id"):
                return self._take(["team"])
            case parameters.TextOrNumber():
                return self._take(NUMBERS)
            case parameters.ListOf():
                return f"list_transform(range(TRY_CAST({self._take(NUMBERS)} AS INT) % 5 + 1), lambda k: 2 * k)"
            case parameters.Number(domain=domain) | options.Constant(domain=domain) if domain.whole:
                return "2"
            case parameters.Time():
                return "i"
            case _ if parameter == TARGET:
                return self._take(LABELS if self.has_options else NUMBERS)
            case parameters.Number(name="effect_size"):
                return self._take(SHARES)
            case parameters.Number(name="n"):
                return f"{self._take(NUMBERS)} + 1"
            case options.Constants():
                return "[0.1, 0.5]"
            case options.Constant():
                return "0.5"
            case parameters.Number(domain=domain):
                return self._take(NUMBERS if 99 in domain else SHARES)
            case parameters.Label(name="actual") if "positive" in {each.name for each in self.parameters}:
                return self._take(["yes"])
            case parameters.Label(name="predicted") if self.columns == ["yes"]:
                return self._take(["maybe"])
            case parameters.Label():
                return self._take(LABELS)
            case Predictors() if self.formula is not None:
                a, b, label = self._take(NUMBERS), self._take(NUMBERS), self._take(LABELS)
                self.formula = f"{a} * factor({label}) + {b}"
                return f"struct_pack({a}, {b}, {label})"
            case Fit(name="smaller" | "larger"):
                self.columns = ["x3", "x2", "x1"]
                return f"(SELECT ols(x1, struct_pack({'x2' if parameter.name == 'smaller' else 'x2, x3'})) FROM sample)"
            case parameters.Columns(labels="text") if self.has_options:
                return f"struct_pack({self._take(NUMBERS)}, {self._take(LABELS)})"
            case parameters.Columns(labels=labels):
                pool = LABELS if labels == "all" else NUMBERS
                return f"struct_pack({self._take(pool)}, {self._take(pool)})"
            case parameters.Outcome():
                return self._take(["yes"])
        if parameter.made_by == "recommender":
            return "(SELECT recommender(team, if(i < 9, x1::VARCHAR, l1), x2) FROM sample)"
        made = SampleCall(BY_NAME[parameter.made_by], self.has_options)
        if parameter.name == "model":
            self.columns.append(made.columns[0])  # its outcome, which leaves its predictors to be taken next
        return f"(SELECT {made} FROM sample)"

    def sql(self, prefix="", **changed):
        arguments = self.arguments | self.options | changed
        listed = [value if name in self.arguments else f'"{name}" := {value}' for name, value in arguments.items()]
        return f"{self.name}({prefix}{', '.join(listed)})"

    def __str__(self):
        return self.sql()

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
