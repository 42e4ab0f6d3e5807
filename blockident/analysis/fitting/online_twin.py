"""The online estimator that comes nearest to a fit, and one that goes on from it."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.estimators.arx import RecursiveARX
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.estimators.rpem import RecursiveARMAX, RecursiveBJ, RecursiveOE
from blockident.errors import InputError, refuse
from blockident.structures.given_orders import plain
from blockident.structures.polynomial import Orders, PolynomialStructure
from blockident.structures.polynomial_model import Polynomials
from blockident.structures.structure import Channels

if TYPE_CHECKING:
    from blockident.analysis.fitting.fit import Fit

RECURSIVE: dict[str, tuple[type[Estimator], tuple[str, ...]]] = {
    "AB": (RecursiveARX, ("na", "nb", "nk")),
    "ABC": (RecursiveARMAX, ("na", "nb", "nc", "nk")),
    "BF": (RecursiveOE, ("nb", "nf", "nk")),
    "BCDF": (RecursiveBJ, ("nb", "nc", "nd", "nf", "nk")),
}
MAX_TWIN_ORDER = 4  # of the ARX model that stands in for one of several outputs
SPARE = 1e-6  # of each variance, so that a prior from fewer parameters leaves no direction out


def estimator_of(letters: str, orders: Orders, **options: Any) -> Estimator:
    """Return the online estimator of a polynomial structure."""
    block, names = RECURSIVE[letters]
    given = {name: getattr(orders, name) for name in names}
    return block(
        **{k: plain(v) if isinstance(v, tuple) else v for k, v in given.items()}, **options
    )


def _polynomial_structure(fit: "Fit") -> tuple[PolynomialStructure, bool]:
    """Return the nearest structure that has an estimator, and whether it holds the model."""
    own, u = fit.structure, fit.record.input_channels
    if isinstance(own, PolynomialStructure):
        return PolynomialStructure(
            own.letters, own.orders, u, Channels(), own.intercept
        ), own.linear
    model = own.model(fit.parameters)
    B = np.reshape(model.B, (len(model.B), -1)) != 0
    nk = B.argmax(axis=0)
    nb = np.where(B.any(axis=0), len(B) - B[::-1].argmax(axis=0) - nk, 1)
    na, nd, nf = (len(polynomial) - 1 for polynomial in (model.A, model.D, model.F))
    orders, intercept = Orders(na, tuple(nb.tolist()), nk=tuple(nk.tolist())), bool(model.intercept)
    if len(model.C) > 1:  # it integrates, which an online estimate of F cannot follow
        orders = orders._replace(na=na + nf, nc=na + nf)
        return PolynomialStructure("ABC", orders, u, Channels(), intercept), False
    letters = "AB" if not nf else "BCDF" if nd else "BF"
    orders = orders._replace(nd=nd, nf=(nf,) * len(nb)) if nf else orders
    return PolynomialStructure(letters, orders, u, Channels(), intercept), own.linear


def nearest_estimator(fit: "Fit") -> Estimator | None:
    """Return an online estimator of the model or of its linear part, unless that is too large."""
    try:
        if (outputs := len(fit.record.output_names)) == 1:
            structure, _ = _polynomial_structure(fit)
            _ = structure.labels  # which counts the parameters
            return estimator_of(structure.letters, structure.orders, intercept=structure.intercept)
        system = fit.structure.equations(fit.parameters)
        lags = min(math.ceil(len(system.A) / outputs), MAX_TWIN_ORDER)
        delays = np.where(system.selection.T, system.delays, np.inf).min(axis=1) + (
            not system.D.any()
        )
        orders = Orders(lags, (lags,) * len(delays), nk=tuple(delays.astype(int).tolist()))
        _ = PolynomialStructure(
            "AB", orders, fit.record.input_channels, Channels((outputs,)), True
        ).labels
        return estimator_of("AB", orders, intercept=True)
    except InputError:
        return None


def started_twin(fit: "Fit", options: dict[str, Any]) -> Estimator:
    """Return the online estimator of the same model, with the fit for its prior."""
    rule = "only a linear fit with known error bars and a recursive form can go on online"
    if fit.record.output_names[1:]:
        raise refuse("estimator", f"{rule}. Fit each output alone.")
    structure, holds_model = _polynomial_structure(fit)
    if not holds_model or fit.uncertainty.unknown.any():
        raise refuse("estimator", f"{rule}.")

    def coefficients(theta: Floats) -> Floats:
        model: Polynomials = fit.structure.model(theta)
        F = np.broadcast_to(model.F.reshape(len(model.F), -1), (len(model.F), structure.u.size))
        found = structure.parameters_of({**{k: getattr(model, k) for k in "ABCD"}, "F": F})
        found[structure.slots("intercept")] = model.intercept
        return found

    covariance = fit.covariance
    if covariance is None or not isinstance(fit.structure, PolynomialStructure):
        changes = fit.uncertainty.changes(coefficients, fit.parameters)
        covariance = changes.T @ changes / max(fit.noise_variance, 1e-300)
        variances = np.diag(covariance)
        covariance += np.diag(SPARE * np.where(variances > 0, variances, variances.max() or 1.0))
    prior = {"initial_parameters": coefficients(fit.parameters), "initial_covariance": covariance}
    return estimator_of(
        structure.letters, structure.orders, intercept=structure.intercept, **prior | options
    )
