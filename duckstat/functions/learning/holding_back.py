"""How a learner finds out, on rows that it did not see, how closely to fit.

Cross-validation chooses one of the learner's settings, and a factor that shrinks its scores toward the best constant.
The weaker the evidence that it beats that constant, the smaller the factor. With none, the model is the constant.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from duckstat.declare import check_interrupt, interruptible
from duckstat.functions.learning.kinds import Output
from duckstat.functions.learning.linear import losses_and_slopes
from duckstat.functions.learning.standard_rows import mean_and_sd
from duckstat.functions.learning.training import Training
from duckstat.numerics.libraries import scipy

Setting = TypeVar("Setting")
# From the rows to fit and the x of others: the raw scores of those others, under each setting in turn.
Trial = Callable[[Training, np.ndarray], Iterable[np.ndarray]]

_FOLDS = 5
_ENOUGH_ROWS = 5000  # held out, after which the other folds are skipped
_ENOUGH_RARE_ROWS = 300  # of those, outside the commonest class
_LUCK = 3  # the evidence that the best of several settings often has on noise
_SMALL_CREDENCE = 0.2  # enough for a tiny table to show what it suggests
_PATIENCE = 3  # settings without a gain, after which a search that may stop early does so
_LEAST_GAIN = 0.001  # as a share of the loss
_CALIBRATION_SD = 5  # of the prior on the log-odds that one standard deviation of the scores adds


@dataclass(frozen=True)
class Shrinkage:
    """The model's raw scores are to be `offsets + factor * scores`."""

    factor: float
    offsets: np.ndarray

    def of(self, scores: np.ndarray) -> np.ndarray:
        return self.offsets + self.factor * scores

    def after(self, first: "Shrinkage") -> "Shrinkage":
        return Shrinkage(self.factor * first.factor, self.of(first.offsets))

    def note(self, option: str) -> str | None:
        """`option` is the one that makes the learner fit as it is told."""
        if self.factor:
            return None
        return (
            "It did no better than a constant on held-out rows, so every row gets the same prediction. "
            f"To fit the rows anyway, give {option}."
        )


NO_SHRINKAGE = Shrinkage(1.0, np.zeros(1))


def best_constant(rows: Training, output: Output, quantile: float | None = None) -> np.ndarray:
    """As raw scores."""
    if quantile:
        return np.quantile(rows.y, [quantile], weights=rows.shares, method="inverted_cdf")
    if not rows.classes:
        return np.array([mean_and_sd(rows.y, rows.shares)[0]])
    chances = np.maximum(np.bincount(rows.y, rows.shares), 1e-300)
    if output == Output.LOG_ODDS:
        return np.diff(np.log(chances))
    return chances if output == Output.CHANCES else np.log(chances)


def _folds(rows: Training) -> list[np.ndarray]:
    """The rows that each holds out. All have the same mix of outcomes, and leave a row of each class to fit."""
    always_fitted = max(rows.classes, 1)
    by_outcome = always_fitted + np.argsort(rows.y[always_fitted:], kind="stable")
    share_needed = _ENOUGH_ROWS / len(rows)
    if rows.classes:
        share_needed = max(share_needed, _ENOUGH_RARE_ROWS / (len(rows) - np.bincount(rows.y).max()))
    count = min(math.ceil(_FOLDS * share_needed), _FOLDS, len(by_outcome))
    return [np.sort(by_outcome[fold::_FOLDS]) for fold in range(count)]


def _held_out_scores(rows: Training, folds: list[np.ndarray], trial: Trial) -> Iterator[np.ndarray]:
    """Of all folds together, under each setting in turn."""
    trials = [trial(rows[np.delete(np.arange(len(rows)), fold)], rows.x[fold]) for fold in interruptible(folds)]
    return map(np.concatenate, zip(*trials, strict=True))


def _log_losses_and_slopes(scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of log-odds, or of a score for each class. Only here may two classes have two scores."""
    if scores.shape[1] != 2:
        return losses_and_slopes(scores, y, classes=max(scores.shape[1], 2))
    losses, slopes = losses_and_slopes(np.diff(scores), y, classes=2)
    return losses, slopes * [-1, 1]


@dataclass(frozen=True)
class _Judge:
    """It measures raw scores of the held-out rows."""

    y: np.ndarray
    shares: np.ndarray
    output: Output
    quantile: float | None
    constant: np.ndarray
    unit: float  # of a regression's errors, so that their squares do not overflow

    def loss(self, scores: np.ndarray) -> float:
        check_interrupt()
        if self.output == Output.CHANCES:
            losses = -np.log(np.maximum(scores[np.arange(len(scores)), self.y], 1e-300))
        elif self.output == Output.NUMBER:
            errors = (self.y - scores[:, 0]) / self.unit
            losses = errors * (self.quantile - (errors < 0)) if self.quantile else errors**2
        else:
            losses, _ = _log_losses_and_slopes(scores, self.y)
        return np.nan_to_num(self.shares @ losses, nan=np.inf)

    def toward_constant(self, factor: float) -> Shrinkage:
        return Shrinkage(factor, (1 - factor) * self.constant)

    def best_shrinkage(self, scores: np.ndarray) -> Shrinkage:
        def loss_at(factor: float) -> float:
            return self.loss(self.toward_constant(factor).of(scores))

        inside = scipy.optimize.minimize_scalar(loss_at, bounds=(0, 1), options={"xatol": 0.002}).x
        return self.toward_constant(min(0.0, 1.0, inside, key=loss_at))

    def best_calibration(self, scores: np.ndarray) -> Shrinkage:
        """Any offsets and any factor from 0 up: least squares, or for classes Platt's scaling."""
        center = self.shares @ scores
        spread = np.sqrt(np.mean(self.shares @ ((scores - center) / self.unit) ** 2)) * self.unit
        if not spread > 1e-9 * self.unit:
            return self.toward_constant(0.0)
        standard = (scores - center) / spread
        if self.output == Output.NUMBER:
            mean = self.shares @ self.y
            slope = max(self.shares @ (standard[:, 0] * (self.y - mean)), 0.0)
            intercepts = np.array([mean])
        else:
            slope, intercepts = self._logistic_fit(standard)
        return Shrinkage(slope / spread, intercepts - slope / spread * center)

    def _logistic_fit(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """One slope, and an intercept for each score. A row of each class with scores of 0 keeps them finite."""
        classes = max(len(self.constant), 2)
        y = np.concatenate([np.arange(classes), self.y])
        weights = np.concatenate([np.full(classes, self.shares.min()), self.shares]) * len(self.y)
        scores = np.concatenate([np.zeros((classes, scores.shape[1])), scores])

        def loss_and_gradient(numbers: np.ndarray) -> tuple[float, np.ndarray]:
            check_interrupt()
            slope = numbers[0]
            intercepts = numbers[1:]
            losses, slopes = _log_losses_and_slopes(intercepts + slope * scores, y)
            by_slope = np.sum(weights @ (slopes * scores)) + slope / _CALIBRATION_SD**2
            return weights @ losses + (slope / _CALIBRATION_SD) ** 2 / 2, np.append(by_slope, weights @ slopes)

        bounds = [(0, None)] + [(None, None)] * len(self.constant)
        found = scipy.optimize.minimize(loss_and_gradient, np.append(0, self.constant), jac=True, bounds=bounds).x
        return found[0], found[1:]

    def credence(self, loss: float) -> float:
        """James and Stein's factor, from a statistic that is about chi-square if the model knows nothing."""
        gain = self.loss(np.tile(self.constant, (len(self.y), 1))) - loss
        effective_rows = 1 / (self.shares @ self.shares)
        evidence = effective_rows * (gain / loss if self.output == Output.NUMBER else 2 * gain)
        credence = 1 - _LUCK / evidence if evidence > _LUCK else 0.0
        has_large_gain = evidence > len(self.y) / 5  # which in a handful of rows still proves little
        return max(credence, _SMALL_CREDENCE) if has_large_gain else credence


def hold_back(
    rows: Training,
    output: Output,
    trial: Trial,
    settings: Sequence[Setting],
    *,
    quantile: float | None = None,
    needs_calibration: bool = False,
    stops_early: bool = False,
) -> tuple[Setting, Shrinkage]:
    """The setting with which to fit all rows, and the shrinkage for that fit. Of equal settings, the first wins.

    The loss is the log loss, the squared error, or that of the `quantile`. `needs_calibration` says that the scores are
    not meant as means or log-odds. With `stops_early`, the settings go from the most cautious to the closest fit.
    """
    constant = best_constant(rows, output, quantile)
    folds = _folds(rows)
    best_setting = settings[0]
    best_shrinkage = Shrinkage(0.0, constant)
    if not folds:
        return best_setting, best_shrinkage
    held_out = rows[np.concatenate(folds)]
    unit = 1.0 if rows.classes else np.abs(rows.y - constant).max() or 1.0
    judge = _Judge(held_out.y, held_out.shares, output, quantile, constant, unit)

    best_loss = best_raw_loss = np.inf
    last_gain = 0
    for place, scores in enumerate(_held_out_scores(rows, folds, trial)):
        shrinkage = judge.best_calibration(scores) if needs_calibration else judge.best_shrinkage(scores)
        loss = judge.loss(shrinkage.of(scores))
        raw_loss = judge.loss(scores)
        if loss < (1 - _LEAST_GAIN) * best_loss or raw_loss < (1 - _LEAST_GAIN) * best_raw_loss:
            last_gain = place
        best_raw_loss = min(best_raw_loss, raw_loss)
        if loss < (1 - 1e-9) * best_loss:
            best_loss = loss
            best_setting = settings[place]
            best_shrinkage = shrinkage
        if stops_early and place - last_gain >= _PATIENCE:
            break
    return best_setting, judge.toward_constant(judge.credence(best_loss)).after(best_shrinkage)


def shrinkage_of(
    rows: Training, output: Output, score: Callable[[Training, np.ndarray], np.ndarray], needs_calibration: bool = False
) -> Shrinkage:
    """For a learner with no settings to choose from."""
    _, shrinkage = hold_back(
        rows, output, lambda fitted, x: [score(fitted, x)], [None], needs_calibration=needs_calibration
    )
    return shrinkage
