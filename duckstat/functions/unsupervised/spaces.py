"""How far apart rows are: their columns' scales, and the metric."""

import sys
from dataclasses import dataclass
from typing import Self

import numpy as np

from duckstat.declare import Choice, Column, Flag, WrongCall, compiled, spell
from duckstat.numerics.libraries import scipy

STANDARDIZE = Flag("standardize", False, doc="Whether to scale each column to a standard deviation of 1 first.")
METRIC = Choice(
    "metric",
    "euclidean",
    among=("euclidean", "manhattan", "haversine"),
    sample="'manhattan'",
    doc="With 'haversine', the columns are latitude and longitude in degrees, and distances are in kilometres.",
)
EARTH_RADIUS = 6371.0088  # the mean, in kilometres


def check_metric(columns: list[Column], metric: str, standardize: bool) -> None:
    if metric != "haversine":
        return
    if len(columns) != 2:
        raise WrongCall(f"columns has {len(columns)} columns, but 'haversine' needs two: latitude, then longitude.")
    if standardize:
        raise WrongCall("standardize is true, but 'haversine' measures in kilometres. Leave it out.")
    if columns[0].name.lower() in ("lon", "lng", "long", "longitude"):
        raise WrongCall(f"columns starts with {columns[0].name}, but 'haversine' needs latitude first. Swap the two.")


def check_degrees(rows: np.ndarray) -> None:
    for values, name, most in zip(rows.T, ("latitude", "longitude"), (90, 360), strict=True):
        if len(wrong := values[np.abs(values) > most]):
            raise WrongCall(
                f"a {name} is {spell(wrong[0])}, but must be from -{most} to {most} degrees. "
                "Put latitude before longitude, and leave out wrong rows with FILTER."
            )


@compiled
def as_points(rows: np.ndarray, origin: np.ndarray, scale: np.ndarray, is_on_globe: int) -> np.ndarray:
    """Rows as coordinates in which to measure. A place on the globe gets three, and an impossible one gets NaN."""
    points = np.empty((len(rows), 3 if is_on_globe else len(scale)))
    for row in range(len(rows)):
        if is_on_globe:
            latitude = np.radians(rows[row, 0])
            longitude = np.radians(rows[row, 1])
            radius = EARTH_RADIUS if abs(rows[row, 0]) <= 90 and abs(rows[row, 1]) <= 360 else np.nan
            points[row, 0] = radius * np.cos(latitude) * np.cos(longitude)
            points[row, 1] = radius * np.cos(latitude) * np.sin(longitude)
            points[row, 2] = radius * np.sin(latitude)
        else:
            for column in range(len(scale)):
                points[row, column] = (rows[row, column] - origin[column]) / scale[column]
    return points


@dataclass(frozen=True)
class Space:
    origin: np.ndarray  # near the rows, so that dividing by the scale costs no digits
    scale: np.ndarray
    metric: str

    @classmethod
    def around(cls, rows: np.ndarray, scale: np.ndarray, metric: str) -> Self:
        return cls(np.median(rows, axis=0), scale, metric)

    @property
    def is_on_globe(self) -> int:
        return int(self.metric == "haversine")

    @property
    def is_manhattan(self) -> bool:
        return self.metric == "manhattan"

    def points(self, rows: np.ndarray) -> np.ndarray:
        return as_points(np.ascontiguousarray(rows), self.origin, self.scale, self.is_on_globe)

    def rows(self, points: np.ndarray) -> np.ndarray:
        """Points in the columns' own units. One inside the globe gives the place above it."""
        if not self.is_on_globe:
            return self.origin + points * self.scale
        x, y, z = points.T
        return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))

    def distances(self, some: np.ndarray, others: np.ndarray) -> np.ndarray:
        """From each of some points to each of the others."""
        straight = scipy.spatial.distance.cdist(some, others, "cityblock" if self.is_manhattan else "euclidean")
        if not self.is_on_globe:
            return straight
        return 2 * EARTH_RADIUS * np.arcsin(np.minimum(straight / (2 * EARTH_RADIUS), 1))

    def threshold(self, distance: float) -> float:
        """What a `PointTree` compares in place of this distance. A decimal that lies on it counts as within it."""
        rounding = np.sum(np.spacing(np.abs(self.origin)) / self.scale)
        distance += 1e-9 * distance + min(rounding, 1e-6 * distance)
        if self.is_on_globe:
            distance = np.inf if distance >= np.pi * EARTH_RADIUS else _chord(distance)
        return float(min(distance if self.is_manhattan else distance * distance, sys.float_info.max))


def _chord(arc: float) -> float:
    return 2 * EARTH_RADIUS * np.sin(arc / (2 * EARTH_RADIUS))
