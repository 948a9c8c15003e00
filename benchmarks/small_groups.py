"""A model for each of many small groups, against `ols` of numbers on the same groups."""

from collections.abc import Iterator

import numpy as np

from benchmarks.data import Data
from benchmarks.race import Race

NUMBERS = "struct_pack(a, b, c)"
ROWS_IN_A_GROUP = 50
# Each fit, and how many times the yardstick's time it may take.
FITS = {
    "ols with text": ("ols(y, struct_pack(a, b, town))", 5),
    "ols with hc3": (f"ols(y, {NUMBERS}, se := 'hc3')", 5),
    "logistic": (f"logistic(yes, {NUMBERS})", 5),
    "glm": (f"glm(count, {NUMBERS})", 5),
    "cox": (f"cox(time, event, {NUMBERS})", 5),
    "lda": (f"lda(town, {NUMBERS})", 5),
    "naive_bayes": (f"naive_bayes(town, {NUMBERS})", 5),
    "anova_nway": ("anova_nway(y, struct_pack(town, arm))", 5),
    "ancova": ("ancova(y, town, struct_pack(a))", 5),
    "manova": ("manova(struct_pack(a, b), town)", 5),
    "lasso": (f"lasso(y, {NUMBERS}, 0.05)", 5),
    "kmeans": (f"kmeans({NUMBERS}, 3)", 15),
}


def _groups(count: int) -> Data:
    random = np.random.default_rng(0)
    rows = count * ROWS_IN_A_GROUP
    a, b, c = random.normal(size=(3, rows))
    signal = (a - b) / 2
    return Data(
        g=np.arange(rows) // ROWS_IN_A_GROUP,
        a=a,
        b=b,
        c=c,
        town=random.choice(["Ayr", "Bude", "Cork"], rows),
        arm=random.choice(["old", "new"], rows),
        y=signal + random.normal(size=rows),
        yes=signal > random.logistic(size=rows),
        count=random.poisson(np.exp(signal)),
        time=random.exponential(np.exp(-signal)),
        event=random.random(rows) < 0.7,
    )


def races(_: Data) -> Iterator[Race]:
    for count, names in ((2000, list(FITS)), (100_000, ["logistic"])):
        data = _groups(count)
        counted = "SELECT count(model) FROM (SELECT {} AS model FROM t GROUP BY g)"
        yardstick = {"ols of numbers": data.query(counted.format(f"ols(y, {NUMBERS})"))}
        for name in names:
            fit, times = FITS[name]
            work = f"{name}, {count:,} small groups"
            targets = dict.fromkeys(yardstick, 1 / times) if count == 2000 else {}
            yield Race(work, data.query(counted.format(fit)), yardstick, targets)
