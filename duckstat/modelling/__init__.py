"""What most models need: the frame that turns rows into terms, the kinds of model, and scorers.

Anything rarer is imported from its own module.
"""

from duckstat.declare.fits import Fit
from duckstat.declare.scalars import applies_fit
from duckstat.engine.fits.argument import FitArgument, Scored
from duckstat.engine.fits.scorers import (
    Batch,
    Nested,
    Scorer,
    block_of,
    column_of,
    doubles_in,
    output_of,
    outputs_of,
    scorer,
)
from duckstat.engine.fits.stored import Stored
from duckstat.engine.fits.whole import DistinctFits, WholeFitArgument
from duckstat.modelling.description import Description
from duckstat.modelling.frame import Frame
from duckstat.modelling.kinds import CannotFit, Gives
from duckstat.modelling.predictors import FORMULA, NEW_PREDICTORS, PREDICTORS, Terms
from duckstat.modelling.scores import additive_scorer
from duckstat.modelling.term_rows import linear_scorer

__all__ = [
    "FORMULA",
    "NEW_PREDICTORS",
    "PREDICTORS",
    "Batch",
    "CannotFit",
    "Description",
    "DistinctFits",
    "Fit",
    "FitArgument",
    "Frame",
    "Gives",
    "Nested",
    "Scored",
    "Scorer",
    "Stored",
    "Terms",
    "WholeFitArgument",
    "additive_scorer",
    "applies_fit",
    "block_of",
    "column_of",
    "doubles_in",
    "linear_scorer",
    "output_of",
    "outputs_of",
    "scorer",
]
