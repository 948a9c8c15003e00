"""The registry of the kinds of model. A kind is a class, which is found by the field `kind` of a stored model."""

import math
from collections.abc import Mapping
from typing import ClassVar

from duckstat.engine.calls.domains import whole_numbers
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.catalog import import_all
from duckstat.engine.fits.stored import Stored
from duckstat.modelling.description import Description

FORMAT_VERSION = 3  # of stored models. Those of version 1 have no field for it.
OPTIONAL = math.inf  # in `Kind.since`, for a field that a model of any version may lack


class Kind:
    """A stored model. It is data that anyone may have edited, so a subclass checks each field as it reads it.

    What a kind can do is said by the classes of `protocols.py` that it inherits from.
    """

    title: ClassVar[str]
    # The fields that decide what the model predicts. `a.b` is the one column that matters in the table `a`.
    reads: ClassVar[tuple[str, ...]]
    # Large fields that it needs too, but for which a digest among the others stands.
    behind_digest: ClassVar[tuple[str, ...]] = ()
    # For each of those fields that a model may lack, the first version in which it may not.
    since: ClassVar[Mapping[str, float]] = {}
    # The call that applies the model, if that is not `predict`.
    applied_by: ClassVar[str] = ""
    is_regression: ClassVar[bool] = False  # whether it loads a `Frame`, which has the knots of splines

    def __init__(self, stored: Stored) -> None:
        self.stored = stored

    @classmethod
    def needed_fields(cls, version: float = math.inf) -> list[str]:
        """They may be NULL, but a model that lacks one has lost it. Without a version, it gives all that any reads."""
        names = (path.partition(".")[0] for path in (*cls.reads, *cls.behind_digest))
        return [name for name in names if cls.since.get(name, 1) <= version]

    @property
    def name(self) -> str:
        return self.stored.text("kind")

    @property
    def is_fitted(self) -> bool:
        """If it is not, nothing else is asked of the model."""
        raise NotImplementedError

    def describe(self) -> Description:
        """What `model_summary` shows, apart from the header."""
        raise NotImplementedError


_KINDS: dict[str, type[Kind]] = {}


def register_kind(name: str, kind: type[Kind]) -> None:
    """`@model` does this for its own. It is for a kind that no aggregate makes."""
    if missing := [attribute for attribute in ("title", "reads") if not hasattr(kind, attribute)]:
        raise TypeError(f"{kind.__name__}, the kind of {name}, must have {' and '.join(missing)}")
    _KINDS[name] = kind


def all_kinds() -> dict[str, type[Kind]]:
    """By name."""
    import_all()  # since a kind is registered when its module is imported
    return _KINDS


def version_of(stored: Stored) -> float:
    version = stored.number("version", whole_numbers(1)) if stored.has("version") else 1
    if version > FORMAT_VERSION:
        raise WrongCall(f"model.version is {version:.0f}, so a later duckstat made it. Upgrade duckstat.")
    return version


def load_model(stored: Stored) -> Kind:
    version = version_of(stored)
    kind = all_kinds()[stored.text("kind", all_kinds())]
    stored.require(*kind.needed_fields(version))
    return kind(stored)
