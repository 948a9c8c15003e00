"""Matplotlib pictures of a DuckDB relation. SQL reduces the rows, so only what is drawn enters Python.

Each function takes a relation, column names, optionally a column `by` to split on and the Axes `ax` to draw in, and
returns the Axes.
"""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError("duckstat.plot needs Matplotlib. Run: pip install matplotlib")

from duckstat.plot.changes import change, impact
from duckstat.plot.curves import calibration, pr, roc
from duckstat.plot.distributions import box, hist, qq
from duckstat.plot.effects import effects, event_study, random_effects
from duckstat.plot.estimates import intervals, scatter
from duckstat.plot.explaining import importance, partial_dependence
from duckstat.plot.matrices import confusion, corr
from duckstat.plot.models import coefficients, residuals, survival
from duckstat.plot.series import acf, decomposition, forecast
from duckstat.plot.structure import biplot, clusters, dendrogram
from duckstat.plot.totals import bars, lines

__all__ = [
    "acf",
    "bars",
    "biplot",
    "box",
    "calibration",
    "change",
    "clusters",
    "coefficients",
    "confusion",
    "corr",
    "decomposition",
    "dendrogram",
    "effects",
    "event_study",
    "forecast",
    "hist",
    "impact",
    "importance",
    "intervals",
    "lines",
    "partial_dependence",
    "pr",
    "qq",
    "random_effects",
    "residuals",
    "roc",
    "scatter",
    "survival",
]
