"""What `predict` gives for a model of version 1 or 2, which has no field `predicts`. This table never grows."""

from collections.abc import Collection

from duckstat.modelling.protocols import Prediction

_PREDICTION_BY_FIELD = {
    "coefficients": Prediction.NUMBER,
    "frame_digest": Prediction.NUMBER,
    "classes": Prediction.LABEL,
    "centers": Prediction.CLUSTER,
}


def guessed_predictions(fields: Collection[str]) -> set[Prediction]:
    """There are several if the column mixes models. A learned regression has none of the telling fields."""
    return {prediction for name, prediction in _PREDICTION_BY_FIELD.items() if name in fields} or {Prediction.NUMBER}
