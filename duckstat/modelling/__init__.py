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
from duckstat.modelling.by_likelihood import LIKELIHOOD_FIELDS, LikelihoodModel, likelihood_fits
from duckstat.modelling.coefficients import ESTIMATES, RESPONSE, TERM_MOMENTS, TESTED, coefficient_table, term_moments
from duckstat.modelling.description import Description
from duckstat.modelling.fitting import KIND, NOTE, VERSION, CannotFit, each_batch, each_group, model, notes_where
from duckstat.modelling.frame import FRAME, Frame
from duckstat.modelling.imputing import MISSING
from duckstat.modelling.kept_rows import FramedRows, Roles, framed_rows
from duckstat.modelling.kinds import OPTIONAL, Kind
from duckstat.modelling.model_argument import AppliedModel, WholeModel
from duckstat.modelling.predictors import FORMULA, NEW_PREDICTORS, PREDICTORS, Terms
from duckstat.modelling.protocols import (
    Classifier,
    Explains,
    Forecasts,
    GivesChances,
    Prediction,
    Predicts,
    WeighsTerms,
)
from duckstat.modelling.regression import (
    HasCovariance,
    HasIntervals,
    HasLikelihood,
    HasResiduals,
    MaySeparate,
    PredictsMean,
    Regression,
)
from duckstat.modelling.scores import additive_scorer
from duckstat.modelling.term_rows import linear_scorer

__all__ = [
    "ESTIMATES",
    "FORMULA",
    "FRAME",
    "KIND",
    "LIKELIHOOD_FIELDS",
    "MISSING",
    "NEW_PREDICTORS",
    "NOTE",
    "OPTIONAL",
    "PREDICTORS",
    "RESPONSE",
    "TERM_MOMENTS",
    "TESTED",
    "VERSION",
    "AppliedModel",
    "Batch",
    "CannotFit",
    "Classifier",
    "Description",
    "DistinctFits",
    "Explains",
    "Fit",
    "FitArgument",
    "Forecasts",
    "Frame",
    "FramedRows",
    "GivesChances",
    "HasCovariance",
    "HasIntervals",
    "HasLikelihood",
    "HasResiduals",
    "Kind",
    "LikelihoodModel",
    "MaySeparate",
    "Nested",
    "Prediction",
    "Predicts",
    "PredictsMean",
    "Regression",
    "Roles",
    "Scored",
    "Scorer",
    "Stored",
    "Terms",
    "WeighsTerms",
    "WholeFitArgument",
    "WholeModel",
    "additive_scorer",
    "applies_fit",
    "block_of",
    "coefficient_table",
    "column_of",
    "doubles_in",
    "each_batch",
    "each_group",
    "framed_rows",
    "likelihood_fits",
    "linear_scorer",
    "model",
    "notes_where",
    "output_of",
    "outputs_of",
    "scorer",
    "term_moments",
]
