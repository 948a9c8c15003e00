"""Generalized linear models

Regression for counts, rates, shares and skewed amounts. The fit keeps the rows in memory.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from duckstat.declare import (
    ANY_NUMBER,
    BOOLEAN,
    CONFIDENCE,
    NOT_NEGATIVE,
    PRECISION,
    VARCHAR,
    Choice,
    Column,
    Constant,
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
    OPTIONAL,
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
)
from duckstat.numerics.links import Link
from duckstat.numerics.negative_binomial import NegativeBinomial, fit_with_theta
from duckstat.numerics.other_families import quasi, tweedie, with_link


@dataclass(frozen=True)
class _Family:
    title: str
    links: dict[str, type[Family]]  # the first is the default
    domain: Domain  # of y


_COUNT = Domain("0 or more", 0)
_POSITIVE = Domain("above 0", math.ulp(0))
_SHARE = Domain("a share from 0 to 1 (give the trials as weight)", 0, 1)


def _also(family: type[Family], *links: Link) -> dict[str, type[Family]]:
    return {link.name.lower(): with_link(family, link) for link in links}


def _quasi(links: dict[str, type[Family]]) -> dict[str, type[Family]]:
    return {name: quasi(family) for name, family in links.items()}


_OF_COUNTS: dict[str, type[Family]] = {"log": Poisson, **_also(Poisson, Link.IDENTITY, Link.SQRT)}
_OF_SHARES: dict[str, type[Family]] = {
    "logit": Logit,
    "probit": Probit,
    **_also(Binomial, Link.CLOGLOG, Link.LOG, Link.IDENTITY),
}
_USUAL_POWER = 1.5
_FAMILIES = {
    "poisson": _Family("Poisson regression", _OF_COUNTS, _COUNT),
    "quasipoisson": _Family("Quasi-Poisson regression", _quasi(_OF_COUNTS), _COUNT),
    "negative_binomial": _Family("Negative binomial regression", {"log": NegativeBinomial}, _COUNT),
    "tweedie": _Family("Tweedie regression", {"log": tweedie(_USUAL_POWER)}, _COUNT),
    "gamma": _Family(
        "Gamma regression", {"log": Gamma, "inverse": InverseGamma, **_also(Gamma, Link.IDENTITY, Link.SQRT)}, _POSITIVE
    ),
    "binomial": _Family("Binomial regression", _OF_SHARES, _SHARE),
    "quasibinomial": _Family("Quasi-binomial regression", _quasi(_OF_SHARES), _SHARE),
    "gaussian": _Family(
        "Gaussian regression", {"identity": Gaussian, **_also(Gaussian, Link.LOG, Link.INVERSE, Link.SQRT)}, ANY_NUMBER
    ),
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
    "exposure", None, domain=NOT_NEGATIVE, doc="The time or size over which y was counted. The link must be log."
)
POWER = Constant(
    "power",
    None,
    by_name=True,
    domain=Domain("above 1 and below 2", 1.001, 1.999),
    doc="For `'tweedie'`, the power of the mean to which the variance is proportional. By default 1.5.",
)


def _link_of(family: str, link: str | None) -> str:
    links = list(_FAMILIES[family].links)
    if link is not None and link not in links:
        raise WrongCall(
            f"link is {spell(link)}, but must be {' or '.join(map(spell, links))} for the family {spell(family)}."
        )
    return link or links[0]


def _check(family: str, link: str | None, exposure: list[Column], power: float | None) -> None:
    if power is not None and family != "tweedie":
        raise WrongCall("power is only for the family 'tweedie'.")
    if _link_of(family, link) != "log" and exposure:
        raise WrongCall("exposure needs the log link. For the trials behind a share, use weight.")


def _check_outcomes(y: np.ndarray, family: str) -> None:
    domain = _FAMILIES[family].domain
    if len(outside := y[(y < domain.low) | (y > domain.high)]):
        raise WrongCall(
            f"y is {spell(float(outside[0]))}, but must be {domain.wording} for the family {spell(family)}."
        )


def _check_exposures(y: np.ndarray, exposure: np.ndarray) -> None:
    if len(unexposed := y[(exposure == 0) & (y > 0)]):
        raise WrongCall(
            f"exposure is 0 where y is {spell(float(unexposed[0]))}, but must be above 0 unless y is 0 too. "
            "Leave such rows out with FILTER."
        )


class Glm(LikelihoodModel, YesOrNo):
    title = "Generalized linear model"
    reads = (*MaySeparate.reads, "family", "link", "power")
    since: ClassVar = {**MaySeparate.since, "power": OPTIONAL}
    measures = "deviance null_deviance df_resid dispersion theta power aic"
    same_setting = ("family", "link")

    def __init__(self, stored: Stored) -> None:
        self._family_name = stored.text("family", _FAMILIES)
        links = _FAMILIES[self._family_name].links
        self.family = links[stored.text("link", links)]
        if self._family_name == "tweedie":
            self.family = tweedie(stored.number("power", POWER.domain))
        self.outcomes = _FAMILIES[self._family_name].domain
        super().__init__(stored)
        self.ratio_name = {
            Link.LOG: "rate_ratio" if self.outcomes == _COUNT else "ratio",
            Link.LOGIT: "odds_ratio",
        }.get(self.link, "")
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
    *NAMED_ERROR_OPTIONS, POWER,
    kind=Glm,
    state=kept_values(PREDICTORS, RESPONSE, _WEIGHT, EXPOSURE),
    returns=Struct(
        Struct(coefficients=TESTED), LIKELIHOOD_MEASURES, "dispersion theta log_likelihood df_resid",
        Struct(converged=BOOLEAN), "n", Struct(family=VARCHAR, link=VARCHAR), FOR_PREDICT, VERSION, SEPARATION,
        WITH_FORMULA, UNCERTAINTY, "n_missing", FOR_DIAGNOSIS, Struct(has_exposure=BOOLEAN), FRAME, TERM_MOMENTS,
        LAGS_USED, ABSORBED, "power",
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
    power: float | None,
    **options: Any,
) -> Fields:
    """A generalized linear model, as R's `glm` fits it. `predict` gives the mean of y, for one unit of exposure.

    | family | y is | other links |
    | --- | --- | --- |
    | `'poisson'`, `'quasipoisson'` | a count | `'identity'`, `'sqrt'` |
    | `'negative_binomial'` | a count, with the variance mean + mean² / `theta` | |
    | `'tweedie'` | an amount that is often 0, such as a customer's claims | |
    | `'gamma'` | an amount above 0 | `'inverse'`, `'identity'`, `'sqrt'` |
    | `'binomial'`, `'quasibinomial'` | a share of `weight` trials | `'probit'`, `'cloglog'`, `'log'`, `'identity'` |
    | `'gaussian'` | any number | `'log'`, `'inverse'`, `'sqrt'` |

    `theta` is estimated, and is infinite if the counts vary no more than Poisson's would. All families but
    `'poisson'`, `'negative_binomial'` and `'binomial'` estimate the `dispersion`, and their classic tests use t. A
    level whose counts are all 0 is `separated`, as in `logistic`. A row with no exposure and no count is skipped.

    Example:
        SELECT glm(claims, struct_pack(young), exposure := years).coefficients
        FROM (VALUES (3, true, 10), (9, true, 20), (2, false, 15), (4, false, 40)) t(claims, young, years)
    """
    link = _link_of(family, link)
    power = (power or _USUAL_POWER) if family == "tweedie" else None
    outcomes = tweedie(power) if power else _FAMILIES[family].links[link]
    is_used = samples.values_of(weight[0]) > 0 if weight else slice(None)
    _check_outcomes(samples.values_of(y[0])[is_used], family)
    for column in exposure:
        _check_exposures(samples.values_of(y[0])[is_used], samples.values_of(column)[is_used])
    batches = framed_rows(samples, predictors, Roles(y, weight, exposure), errors=Errors.of(options), family=outcomes)
    if outcomes is NegativeBinomial:  # Poisson's family finds the hopeless groups, and the solver then replaces it
        fields = likelihood_fits(batches, samples.threads, Poisson, confidence, _with_theta, solver=fit_with_theta)
    else:
        fields = likelihood_fits(batches, samples.threads, outcomes, confidence)
    return fields | {"family": family, "link": link, "has_exposure": bool(exposure), "power": power}
