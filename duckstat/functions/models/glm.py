"""Generalized linear models

Regression for counts, rates, shares and skewed amounts. The fit keeps the rows in memory.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    ANY_NUMBER,
    BOOLEAN,
    CONFIDENCE,
    PRECISION,
    VARCHAR,
    Choice,
    Column,
    Domain,
    Fields,
    Number,
    Samples,
    Struct,
    WrongCall,
    spell,
)
from duckstat.modelling import (
    FORMULA,
    FRAME,
    MISSING,
    PREDICTORS,
    RESPONSE,
    TERM_MOMENTS,
    TESTED,
    VERSION,
    Description,
    LikelihoodModel,
    MaySeparate,
    Roles,
    Scorer,
    Stored,
    Terms,
    framed_rows,
    model,
)
from duckstat.modelling.absorbed import ABSORBED
from duckstat.modelling.by_likelihood import LIKELIHOOD_MEASURES, likelihood_fits
from duckstat.modelling.coefficients import SEPARATION
from duckstat.modelling.error_options import CLUSTER, NAMED_ERROR_OPTIONS, SE, Errors, check_errors, kept_values
from duckstat.modelling.frame import FOR_PREDICT, WITH_FORMULA
from duckstat.modelling.predictors import PANEL_PREDICTORS
from duckstat.modelling.regression import YesOrNo
from duckstat.modelling.standard_errors import FOR_DIAGNOSIS, LAGS_USED, UNCERTAINTY
from duckstat.numerics.families import (
    Binomial,
    Family,
    Gamma,
    Gaussian,
    InverseGamma,
    Logit,
    Poisson,
    Probit,
    QuasiPoisson,
)
from duckstat.numerics.links import Link
from duckstat.numerics.negative_binomial import NegativeBinomial, fit_with_theta


@dataclass(frozen=True)
class _Family:
    title: str
    links: dict[str, type[Family]]  # the first is the default
    domain: Domain  # of y


_COUNT = Domain("0 or more", 0)
_POSITIVE = Domain("above 0", math.ulp(0))
_FAMILIES = {
    "poisson": _Family("Poisson regression", {"log": Poisson}, _COUNT),
    "quasipoisson": _Family("Quasi-Poisson regression", {"log": QuasiPoisson}, _COUNT),
    "negative_binomial": _Family("Negative binomial regression", {"log": NegativeBinomial}, _COUNT),
    "gamma": _Family("Gamma regression", {"log": Gamma, "inverse": InverseGamma}, _POSITIVE),
    "binomial": _Family(
        "Binomial regression",
        {"logit": Logit, "probit": Probit},
        Domain("a share from 0 to 1 (give the trials as weight)", 0, 1),
    ),
    "gaussian": _Family("Gaussian regression", {"identity": Gaussian}, ANY_NUMBER),
}
_RATIO_NAMES = dict.fromkeys([Poisson, QuasiPoisson, NegativeBinomial], "rate_ratio") | {
    Gamma: "ratio",
    Logit: "odds_ratio",
}
_LINKS = tuple(link.name.lower() for link in Link)

FAMILY = Choice("family", "poisson", among=tuple(_FAMILIES), sample="'negative_binomial'", doc="The distribution of y.")
LINK = Choice(
    "link",
    None,
    among=_LINKS,
    sample="",
    doc="By default `'log'`, but `'logit'` for binomial and `'identity'` for gaussian.",
)
_WEIGHT = PRECISION.but(doc=f"{PRECISION.doc} For `'binomial'`, it is the number of trials.")
EXPOSURE = Number(
    "exposure", None, domain=ABOVE_ZERO, doc="The time or size over which y was counted. The link must be log."
)


def _link_of(family: str, link: str | None) -> str:
    links = list(_FAMILIES[family].links)
    if link is not None and link not in links:
        raise WrongCall(
            f"link is {spell(link)}, but must be {' or '.join(map(spell, links))} for the family {spell(family)}."
        )
    return link or links[0]


def _check(family: str, link: str | None, exposure: list[Column]) -> None:
    if _link_of(family, link) != "log" and exposure:
        raise WrongCall("exposure needs the log link. For the trials behind a share, use weight.")


def _check_outcomes(y: np.ndarray, family: str) -> None:
    domain = _FAMILIES[family].domain
    if len(outside := y[(y < domain.low) | (y > domain.high)]):
        raise WrongCall(
            f"y is {spell(float(outside[0]))}, but must be {domain.wording} for the family {spell(family)}."
        )


class Glm(LikelihoodModel, YesOrNo):
    title = "Generalized linear model"
    reads = (*MaySeparate.reads, "family", "link")
    measures = "deviance null_deviance df_resid dispersion theta aic"
    same_setting = ("family", "link")

    def __init__(self, stored: Stored) -> None:
        self._family_name = stored.text("family", _FAMILIES)
        links = _FAMILIES[self._family_name].links
        self.family = links[stored.text("link", links)]
        self.outcomes = _FAMILIES[self._family_name].domain
        super().__init__(stored)
        self.ratio_name = _RATIO_NAMES.get(self.family, "")
        if self.family is NegativeBinomial:  # each measures its null deviance with its own theta
            self.same_rows = ()

    @property
    def explained_classes(self) -> list[Any]:
        return super().explained_classes if issubclass(self.family, Binomial) else []

    def log_chances(self, given: list[Column]) -> Scorer:
        if not issubclass(self.family, Binomial):
            raise WrongCall(f"model.family is {spell(self._family_name)}, but must be 'binomial'. Use predict.")
        return super().log_chances(given)

    @property
    def theta(self) -> float:
        return self.stored.number("theta", _POSITIVE) if self.family is NegativeBinomial else np.nan

    @property
    def has_exposure(self) -> bool:
        return self.stored.has("has_exposure") and self.stored.flag("has_exposure")

    def describe(self) -> Description:
        title = f"{_FAMILIES[self._family_name].title} with the {self.link.name.lower()} link"
        return replace(super().describe(), title=title)


def _with_theta(fields: Fields, family: Family) -> Fields:
    if not isinstance(family, NegativeBinomial):
        return fields
    return fields | {"theta": np.where(np.isnan(fields["deviance"]), np.nan, family.theta)}


@model(
    RESPONSE, PANEL_PREDICTORS, FAMILY, LINK, _WEIGHT, EXPOSURE, SE, CLUSTER, CONFIDENCE, FORMULA, MISSING,
    *NAMED_ERROR_OPTIONS,
    kind=Glm,
    state=kept_values(PREDICTORS, RESPONSE, _WEIGHT, EXPOSURE),
    returns=Struct(
        Struct(coefficients=TESTED), LIKELIHOOD_MEASURES, "dispersion theta log_likelihood df_resid",
        Struct(converged=BOOLEAN), "n", Struct(family=VARCHAR, link=VARCHAR), FOR_PREDICT, VERSION, SEPARATION,
        WITH_FORMULA, UNCERTAINTY, "n_missing", FOR_DIAGNOSIS, Struct(has_exposure=BOOLEAN), FRAME, TERM_MOMENTS,
        LAGS_USED, ABSORBED,
    ),
    check=(check_errors, _check),
)  # fmt: skip
def glm(
    samples: Samples,
    y: list[Column],
    predictors: Terms,
    family: str,
    link: str | None,
    weight: list[Column],
    exposure: list[Column],
    confidence: float,
    **options: Any,
) -> Fields:
    """A generalized linear model, as R's `glm` fits it. `predict` gives the mean of y, for one unit of exposure.

    For `'binomial'`, y is the share of successes and `weight` the number of trials, and the link may be `'probit'`.
    For `'gamma'` it may be `'inverse'`. `'negative_binomial'` estimates `theta`, in the variance mean + mean² / theta.
    That is infinite if the counts vary no more than Poisson's would.

    `'quasipoisson'`, `'gamma'` and `'gaussian'` estimate the `dispersion`, and their classic tests use t. All others
    use the normal distribution. A level whose counts are all 0 is `separated`, as in `logistic`.

    Example:
        SELECT glm(claims, struct_pack(young), exposure := years).coefficients
        FROM (VALUES (3, true, 10), (9, true, 20), (2, false, 15), (4, false, 40)) t(claims, young, years)
    """
    link = _link_of(family, link)
    outcomes = _FAMILIES[family].links[link]
    _check_outcomes(samples.values_of(y[0])[samples.values_of(weight[0]) > 0 if weight else ...], family)
    batches = framed_rows(samples, predictors, Roles(y, weight, exposure), errors=Errors.of(options), family=outcomes)
    if outcomes is NegativeBinomial:  # Poisson's family finds the hopeless groups, and the solver then replaces it
        fields = likelihood_fits(batches, samples.threads, Poisson, confidence, _with_theta, solver=fit_with_theta)
    else:
        fields = likelihood_fits(batches, samples.threads, outcomes, confidence)
    return fields | {"family": family, "link": link, "has_exposure": bool(exposure)}
