"""Pictures of how well a score predicts two classes. `positive` names the positive label, as in SQL."""

from matplotlib.axes import Axes

from duckstat.plot.common import GUIDE, MOST_SERIES, Relation, axes, legend, per_group, pick
from duckstat.sqltext import quote_name, quote_text


def _curves(
    relation: Relation, actual: str, score: str, positive: object, by: str | None, curve: str, metric: str
) -> list[tuple]:
    """Each group's name, curve and metric. `curve` may have options after its opening parenthesis."""
    rows = pick(relation, by, MOST_SERIES, actual=quote_name(actual), score=quote_name(score))
    label = "NULL" if positive is None else quote_text(str(positive))
    calls = (f"{call.replace('(', '(actual, score, ', 1)}positive := {label})" for call in (curve, metric))
    return [group for group in per_group(rows, ", ".join(calls)) if group[1]]


def _draw(ax: Axes, by: str | None, groups: list[tuple], x: str, y: str, metric: str, **style: str) -> Axes:
    series = []
    for name, points, value in groups:
        [line] = ax.plot([point[x] for point in points], [point[y] for point in points], **style)  # type: ignore[arg-type]
        series.append((line, name, f"{metric} {value:.3f}"))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return legend(ax, by, series)


def roc(
    relation: Relation,
    actual: str,
    score: str,
    *,
    positive: object = None,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The ROC curve, with its area."""
    groups = _curves(relation, actual, score, positive, by, "roc_curve(", "auc(")
    ax = _draw(axes(ax, "false positive rate", "true positive rate"), by, groups, "fpr", "tpr", "AUC")
    ax.plot([0, 1], [0, 1], **GUIDE)
    return ax


def pr(
    relation: Relation,
    actual: str,
    score: str,
    *,
    positive: object = None,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The precision-recall curve, with the average precision."""
    groups = _curves(relation, actual, score, positive, by, "pr_curve(", "average_precision(")
    return _draw(axes(ax, "recall", "precision"), by, groups, "recall", "precision", "AP", drawstyle="steps-pre")


def calibration(
    relation: Relation,
    actual: str,
    score: str,
    *,
    bins: int = 10,
    method: str | None = None,
    positive: object = None,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The share of positives against the predicted probability, with the Brier score.

    `method` is as in `calibration_curve`. By default the bins have equal widths, unless most rows would then be in one.
    """

    def curves_by(method: str) -> list[tuple]:
        curve = f"calibration_curve({int(bins)}, method := {quote_text(method)}, "
        return _curves(relation, actual, score, positive, by, curve, "brier_score(")

    groups = curves_by(method or "uniform")
    counts = ([point["count"] for point in points] for _, points, _ in groups)
    if method is None and any(max(each) > sum(each) / 2 for each in counts):
        groups = curves_by("quantile")
    ax = _draw(
        axes(ax, "predicted probability", "share of positives"),
        by,
        groups,
        "predicted",
        "observed",
        "Brier",
        marker="o",
    )
    ax.plot([0, 1], [0, 1], **GUIDE)
    shown = [point[name] for _, points, _ in groups for point in points for name in ("predicted", "observed")]
    highest = max(shown, default=0)
    end = min(1.1 * highest, 1) if highest else 1
    ax.set(xlim=(-0.02 * end, 1.02 * end), ylim=(-0.02 * end, 1.02 * end))
    return ax
