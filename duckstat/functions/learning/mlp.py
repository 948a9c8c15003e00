"""Neural networks

A multilayer perceptron on standardized predictors.
"""

import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from duckstat.declare import NOT_NEGATIVE, Column, Constant, Constants, Struct, WrongCall, interruptible, whole_numbers
from duckstat.functions.learning.holding_back import NO_SHRINKAGE, hold_back
from duckstat.functions.learning.kinds import Learned, LearnedModel, Output
from duckstat.functions.learning.learner import EARLY_STOPPING, EPOCHS, LEARNING_RATE, LOSSES, PATIENCE, learner
from duckstat.functions.learning.libraries import import_scikit_learn
from duckstat.functions.learning.standard_rows import Scaling, losses_field, standard_outcome, standard_rows
from duckstat.functions.learning.training import Training
from duckstat.modelling import Batch, Nested, Scorer, block_of, output_of, outputs_of, scorer
from duckstat.modelling.contents import Contents
from duckstat.runtime.jit import Matrix, Vector

HIDDEN = Constants(
    "hidden",
    [100],
    domain=whole_numbers(1, 4096),
    sample=("[3]", "[3]"),
    doc="The number of units in each hidden layer.",
)
ALPHA = Constant("alpha", 0.0001, domain=NOT_NEGATIVE, doc="The strength of the penalty on the squared weights.")
_MOST_LAYERS = 20
_LEAST_GAIN = 1e-4
_BLOCK = 128
_EPOCHS = (2, 4, 7, 11, 17, 25, 35, 50, 70, 100, 140, 200)  # among which it chooses
_PRODUCTS_AT_ONCE = 1 << 28  # between two looks for an interrupt
_ONE_AT_A_TIME = threading.Lock()  # scikit-learn's loop holds the GIL, and threads that compete for it are slower

Layers = list[tuple[np.ndarray, np.ndarray]]  # the weights and the constants of each


class _Layer(NamedTuple):
    below: Nested
    weights: Matrix  # a row for each unit
    constants: Vector


@scorer
def _layer(fit: _Layer, batch: Batch) -> None:
    for start in range(0, batch.size, _BLOCK):
        block = block_of(batch, start, _BLOCK)
        below = outputs_of(fit.below, block)
        for unit in range(len(below)):
            for row in range(block.size):
                below[unit, row] = 0.0 if below[unit, row] < 0 else below[unit, row]
        for unit in range(len(fit.weights)):
            out = output_of(block, unit)
            out[:] = fit.constants[unit]
            for source in range(len(below)):
                weight = fit.weights[unit, source]
                for row in range(block.size):
                    out[row] += weight * below[source, row]


def _score(contents: Contents, scores: int, given: list[Column]) -> Scorer:
    scaling = Scaling.load(contents)
    last = contents.number("hidden_layers", whole_numbers(1, _MOST_LAYERS))
    weights = contents.array("weights_0", None, scaling.width)
    network = scaling.scorer(contents, given, weights, contents.array("constants_0", len(weights)))
    for number in range(1, last + 1):
        weights = contents.array(f"weights_{number}", scores if number == last else None, network.width)
        layer = _Layer(network.nested, weights, contents.array(f"constants_{number}", len(weights)))
        network = _layer(layer, width=len(weights), uses=network, steps=weights.size // 4)
    return network


def _check(hidden: list[int]) -> None:
    if len(hidden) > _MOST_LAYERS:
        raise WrongCall(f"hidden has {len(hidden)} layers, but the limit is {_MOST_LAYERS}.")
    import_scikit_learn()


def _new_network(rows: Training, hidden: list[int], alpha: float, learning_rate: float) -> Any:
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    random = np.random.RandomState(rows.seed)
    new_network = MLPClassifier if rows.classes else MLPRegressor
    return new_network(hidden_layer_sizes=hidden, alpha=alpha, learning_rate_init=learning_rate, random_state=random)


def _train_epoch(network: Any, rows: Training) -> float:
    """In pieces, between which it can be interrupted. It returns the mean loss, with the penalty."""
    sizes = np.array([rows.x.shape[1], *network.hidden_layer_sizes, max(rows.classes, 1)])
    pieces = min(len(rows) * (sizes[:-1] @ sizes[1:]) // _PRODUCTS_AT_ONCE, len(rows) // 200) or 1
    classes = {"classes": np.arange(rows.classes)} if rows.classes else {}
    loss = 0.0
    for piece in interruptible(range(pieces)):
        own = rows[piece * len(rows) // pieces : (piece + 1) * len(rows) // pieces]
        with _ONE_AT_A_TIME:
            loss += network.partial_fit(own.x, own.y, sample_weight=own.weights, **classes).loss_ / pieces
    return loss


def _held_out_loss(network: Any, rows: Training) -> float:
    if not rows.classes:
        return rows.shares @ (network.predict(rows.x) - rows.y) ** 2 / 2
    return -rows.shares @ np.log(network.predict_proba(rows.x)[np.arange(len(rows)), rows.y] + 1e-15)


def _layers_of(network: Any) -> Layers:
    return [
        (weights.T.copy(), constants.copy())
        for weights, constants in zip(network.coefs_, network.intercepts_, strict=True)
    ]


def _raw_scores(layers: Layers, x: np.ndarray) -> np.ndarray:
    for weights, constants in layers[:-1]:
        x = np.maximum(x @ weights.T + constants, 0)
    weights, constants = layers[-1]
    return x @ weights.T + constants


def _train_while_it_gains(
    network: Any, rows: Training, epochs: int, early_stopping: bool | None
) -> tuple[Layers, list[float]]:
    """The layers of the best epoch, and the loss of each."""
    fitted, held_out = rows.split(early_stopping)
    losses = []
    best = np.inf
    last_gain = 0
    for epoch in range(epochs):
        losses.append(_train_epoch(network, fitted))
        loss = losses[-1] if held_out is None else _held_out_loss(network, held_out)
        last_gain = epoch if loss < best - _LEAST_GAIN else last_gain
        if loss < best or epoch == 0:
            best = loss
            layers = _layers_of(network)
        if epoch - last_gain > PATIENCE:
            break
    return layers, losses


class Network(LearnedModel):
    title = "Neural network"

    def raw_scorer(self, given: list[Column]) -> Scorer:
        return _score(self.contents, self.score_count, given)


@learner(
    HIDDEN, ALPHA, EPOCHS.but(doc="The most times to go through all the rows. By default 200."), EARLY_STOPPING,
    LEARNING_RATE.but(default=0.001, doc="The size of Adam's steps."),
    kind=Network, chooses=("epochs", "early_stopping"), fields=Struct(LOSSES),
    check=_check, has_large_products=lambda hidden: max(hidden) > 256,
)  # fmt: skip
def mlp(
    rows: Training,
    hidden: list[int],
    alpha: float,
    epochs: int | None,
    early_stopping: bool | None,
    learning_rate: float,
) -> Learned:
    """Layers of rectified linear units, trained by Adam in batches of 200 rows. A numeric y is standardized too.

    Cross-validation chooses the number of epochs. With `epochs` or `early_stopping`, it stops when ten bring no gain
    instead, and keeps the best. `losses` has each epoch's mean squared error or log loss on the fitted rows, with the
    penalty.

    Example:
        SELECT predict(mlp(abs(x - 500) < 200, struct_pack(x)), {x: 500}) FROM range(1000) t(x)
    """
    x, scaling = standard_rows(rows)
    y, mean, sd = standard_outcome(rows)
    standard = replace(rows, x=x, y=y).with_mean_weight_1()

    def trial(fitted: Training, x: np.ndarray) -> Iterator[np.ndarray]:
        own = _new_network(fitted, hidden, alpha, learning_rate)
        for epoch in range(1, _EPOCHS[-1] + 1):
            _train_epoch(own, fitted)
            if epoch in _EPOCHS:
                yield _raw_scores(_layers_of(own), x)

    network = _new_network(standard, hidden, alpha, learning_rate)
    shrinkage = NO_SHRINKAGE
    if rows.holds_back:
        chosen, shrinkage = hold_back(standard, Output.for_classes(rows.classes), trial, _EPOCHS, stops_early=True)
        losses = [_train_epoch(network, standard) for _ in range(chosen)]
        layers = _layers_of(network)
    else:
        layers, losses = _train_while_it_gains(network, standard, epochs or _EPOCHS[-1], early_stopping)

    weights, constants = layers[-1]
    layers[-1] = sd * shrinkage.factor * weights, mean + sd * shrinkage.of(constants)
    parts = scaling.parts | {"hidden_layers": len(hidden)}
    for number, (weights, constants) in enumerate(layers):
        parts |= {f"weights_{number}": weights, f"constants_{number}": constants}
    fields = {"losses": losses_field(losses, rows, sd), "note": shrinkage.note("epochs")}
    return Learned(Output.for_classes(rows.classes), parts, fields)
