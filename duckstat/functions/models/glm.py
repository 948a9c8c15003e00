"""Generalized linear models

Regression for counts, rates, shares and skewed amounts. The fit keeps the rows in memory.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    ANY_NUMBER,
    BOOLEAN,
    CONFIDENCE,
    VARCHAR,
    WEIGHT,
    Blocks,
    Choice,
    Column,
    Domain,
    Fields,
    Number,
    Samples,
    Struct,
    Values,
    WrongCall,
    aggregate,
    spell,
)
from duckstat.functions.models.coefficients import (
    RESPONSE,
    SEPARATION,
    SEPARATION_FIELDS,
    TESTED,
    Linear,
    linear_kind,
    load_linear,
)
from duckstat.functions.models.describing import describe_regression
from duckstat.functions.models.errors import CLUSTER, SE, UNCERTAINTY, Outcomes, check_errors, rows_and_outcomes
from duckstat.functions.models.likelihood_models import LIKELIHOOD_MEASURES, fit_groups, likelihood_model
from duckstat.modelling import FORMULA, PREDICTORS, Description, Stored, Terms
from duckstat.modelling.frame import FOR_PREDICT, VERSION, WITH_FORMULA
from duckstat.modelling.framing import FramedRows
from duckstat.numerics.families import (
    Family,
    Gamma,
    Gaussian,
    InverseGamma,
    Logit,
    NegativeBinomial,
    Poisson,
    Probit,
    QuasiPoisson,
)
from duckstat.numerics.likelihood import Estimates, maximum_likelihood
from duckstat.numerics.links import Link
from duckstat.numerics.term_matrix import TermMatrix

_MOST_ROUNDS = 100  # of fitting theta and the coefficients in turn


@dataclass(frozen=True)
class _Family:
    title: str
    links: dict[str, type[Family]]  # the first is the default
    domain: Domain  # of y


_COUNT = Domain("0 or more", 0)
_FAMILIES = {
    "poisson": _Family("Poisson regression", {"log": Poisson}, _COUNT),
    "quasipoisson": _Family("Quasi-Poisson regression", {"log": QuasiPoisson}, _COUNT),
    "negative_binomial": _Family("Negative binomial regression", {"log": NegativeBinomial}, _COUNT),
    "gamma": _Family("Gamma regression", {"log": Gamma, "inverse": InverseGamma}, Domain("above 0", math.ulp(0))),
    "binomial": _Family(
        "Binomial regression",
        {"logit": Logit, "probit": Probit},
        Domain("a share from 0 to 1 (give the trials as weight)", 0, 1),
    ),
    "gaussian": _Family("Gaussian regression", {"identity": Gaussian}, ANY_NUMBER),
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


def _check(family: str, link: str | None, exposure: list[Column], se: str, cluster: list[Column]) -> None:
    check_errors(se, cluster)
    if _link_of(family, link) != "log" and exposure:
        raise WrongCall("exposure needs the log link. For the trials behind a share, use weight.")


def _check_outcomes(y: np.ndarray, family: str) -> None:
    domain = _FAMILIES[family].domain
    if len(outside := y[(y < domain.low) | (y > domain.high)]):
        raise WrongCall(
            f"y is {spell(float(outside[0]))}, but must be {domain.wording} for the family {spell(family)}."
        )


def _alternate(x: TermMatrix, family: NegativeBinomial) -> tuple[NegativeBinomial, Estimates]:
    """From the family's theta, estimate theta and the coefficients in turn. Each hardly depends on the other."""
    fit = maximum_likelihood(x, family)
    for _ in range(_MOST_ROUNDS):
        if fit.eta is None:
            return replace(family, theta=np.nan), fit
        theta = family.best_theta(fit.eta)
        if theta == family.theta or abs(theta / family.theta - 1) < 1e-9 * max(1, theta):
            return family, fit
        family = replace(family, theta=theta)
        fit = maximum_likelihood(x, family, near=fit)
    return family, replace(fit, converged=False)


def _log_likelihood(family: NegativeBinomial, fit: Estimates) -> float:
    return -np.inf if fit.eta is None else family.log_likelihood(fit.eta, family.deviance(fit.eta))


def _fit_with_theta(x: TermMatrix, poisson: NegativeBinomial) -> tuple[NegativeBinomial, Estimates]:
    """A Poisson fit that bends to a wild count can be a local maximum, so it is checked from a second start."""
    family, fit = _alternate(x, poisson)
    if family.theta == np.inf:
        other_family, other_fit = _alternate(x, replace(poisson, theta=1.0))
        if _log_likelihood(other_family, other_fit) > _log_likelihood(family, fit) + 1e-6:
            return other_family, other_fit
    return family, fit


@aggregate(
    RESPONSE, PREDICTORS, FAMILY, LINK, WEIGHT, EXPOSURE, SE, CLUSTER, CONFIDENCE, FORMULA,
    state=Values(PREDICTORS, RESPONSE, WEIGHT, EXPOSURE, CLUSTER),
    returns=Struct(
        Struct(coefficients=TESTED), LIKELIHOOD_MEASURES, "dispersion theta log_likelihood df_resid",
        Struct(converged=BOOLEAN), "n", Struct(family=VARCHAR, link=VARCHAR), FOR_PREDICT, VERSION, SEPARATION,
        WITH_FORMULA, UNCERTAINTY,
    ),
    check=_check,
    counts_missing=True,
)  # fmt: skip
def glm(
    samples: Samples,
    predictors: Terms,
    family: str,
    link: str | None,
    weight: list[Column],
    exposure: list[Column],
    se: str,
    cluster: list[Column],
    confidence: float,
) -> Blocks:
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

    def model(rows: FramedRows, outcomes: Outcomes) -> Fields:
        _check_outcomes(outcomes.y, family)
        offset = np.zeros(len(outcomes.y)) if outcomes.exposure is None else np.log(outcomes.exposure)
        likelihood = _FAMILIES[family].links[link](outcomes.y, outcomes.weights, offset)
        fields = {}
        if isinstance(likelihood, NegativeBinomial):
            likelihood, fit = _fit_with_theta(rows.x, likelihood)
            fields["theta"] = likelihood.theta
        else:
            fit = maximum_likelihood(rows.x, likelihood)
        return (
            likelihood_model("glm", rows, outcomes, likelihood, fit, se, confidence)
            | fields
            | {"family": family, "link": link}
        )

    return fit_groups(samples, rows_and_outcomes(samples, predictors, weight, cluster, exposure), model)


def _describe(model: Stored) -> Description:
    family = model.text("family", _FAMILIES)
    link = model.text("link", _LINKS)
    ratio_name = {"log": "ratio" if family == "gamma" else "rate_ratio", "logit": "odds_ratio"}.get(link, "")
    measures = "deviance null_deviance df_resid dispersion theta aic"
    return describe_regression(model, f"{_FAMILIES[family].title} with the {link} link", measures, ratio_name)


@linear_kind(glm, _describe, also_reads=("family", "link", *SEPARATION_FIELDS))
def _load(model: Stored) -> Linear | None:
    link = model.text("link", _FAMILIES[model.text("family", _FAMILIES)].links)
    return load_linear(model, link=Link[link.upper()])
