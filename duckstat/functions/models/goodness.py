"""How well a least-squares fit explains its outcome."""

import numpy as np

from duckstat.declare import Fields
from duckstat.numerics.inference import if_positive, ratio


def goodness(
    rss: np.ndarray,
    total_squares: np.ndarray,
    n: np.ndarray,
    rank: np.ndarray,
    has_intercept: bool,
    log_weights: np.ndarray | float,
) -> Fields:
    """`log_weights` is their sum, or NaN for a fit that has no likelihood."""
    df_resid = n - rank
    unexplained = ratio(rss, total_squares)
    minus_twice_log_likelihood = n * (np.log(2 * np.pi * if_positive(rss) / n) + 1) - log_weights
    return {
        "r2": 1 - unexplained,
        "adj_r2": 1 - unexplained * ratio(n - has_intercept, df_resid),
        "residual_sd": np.sqrt(ratio(rss, df_resid)),
        "aic": minus_twice_log_likelihood + 2 * rank,
        "bic": minus_twice_log_likelihood + np.log(n) * rank,
    }
