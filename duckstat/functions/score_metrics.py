"""Metrics for scores

How well a score or a probability separates two classes.
"""

import numpy as np

from duckstat.accumulators import PerOutcome, Samples, Values
from duckstat.accumulators.ranks import pairs_in_order
from duckstat.engine.sqltypes import DOUBLE
from duckstat.functions.shared.declare import aggregate
from duckstat.functions.shared.inference import ratio
from duckstat.functions.shared.vocabulary import OUTCOME, POSITIVE, SCORE, WEIGHT

SCORES_BY_CLASS = PerOutcome(OUTCOME, keep=Values(SCORE, WEIGHT))


def total_weight(scores: Samples) -> np.ndarray:
    return scores.sums(scores.data[1]) if len(scores.data) > 1 else scores.n.astype(float)


@aggregate(OUTCOME, SCORE, POSITIVE, WEIGHT, state=SCORES_BY_CLASS, returns=DOUBLE)
def auc(classes: tuple[Samples, Samples]) -> np.ndarray:
    """The area under the ROC curve: the chance that a positive outscores a negative, ties counting half.

    Example:
        SELECT auc(churned, score)
        FROM (VALUES (true, 0.9), (false, 0.6), (true, 0.6), (false, 0.2)) t(churned, score)
    """
    negatives, positives = classes
    pairs = total_weight(negatives) * total_weight(positives)
    return ratio(pairs_in_order(negatives, positives), pairs)
