"""The diagram that `identify` gives, and the model that its run ends on if it forgets."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from blockident.analysis.estimates import Uncertainty
from blockident.analysis.fitting.family import ModelFamily, PolynomialFamily
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.online_twin import estimator_of
from blockident.analysis.linalg import covariance_axes
from blockident.analysis.records import Record
from blockident.arrays import Floats
from blockident.blocks.contract.ports import Signal
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.routing import Select
from blockident.blocks.sinks import Scope
from blockident.blocks.sources import FromArray
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.graph import End
from blockident.engine.result import Result
from blockident.engine.simulation import simulate
from blockident.errors import refuse


@dataclass(frozen=True, eq=False)
class OnlineRun:
    """A run that is made only when its result is first read, as that may compile."""

    diagram: Diagram
    decimation: int

    @cached_property
    def result(self) -> Result:
        return simulate(self.diagram, decimation=self.decimation)


def tracker(family: ModelFamily, data: Record, forgetting: Any) -> tuple[ModelFamily, Estimator]:
    """Choose the orders of a model that is to be the last estimate of an online run."""
    if not (isinstance(family, PolynomialFamily) and family.linear):
        problem = f"the {family.name} model is fitted offline."
        raise refuse("forgetting", f"{problem} Choose arx, armax, oe or bj.")
    if data.output_names[1:]:
        raise refuse("forgetting", "is for one output. Track each alone, or use RecursiveARX.")
    family = replace(family.choose_orders(data), at_rest=False)
    orders = family.structure(data).orders
    return family, estimator_of(
        family.letters, orders, intercept=family.intercept, forgetting=forgetting
    )


def online_diagram(estimator: Estimator | None, data: Record) -> Diagram:
    d = Diagram(data.dt, steps=len(data.y))
    d.logs = data.logs
    inputs = data.u[:, 0] if data.u.shape[1] == 1 else data.u
    if data.input_names:
        d.add("u", FromArray(values=inputs, labels=data.input_names))
    d.add("y", FromArray(values=data.y, labels=data.output_names))
    if estimator is None:
        return d
    est = d.add("est", estimator, u="u", y="y")
    shown: End = est.parameters
    labels = estimator.model_structure(
        {"u": Signal(inputs.shape[1:]), "y": Signal(data.y.shape[1:])}
    ).labels
    dynamics = [i for i, label in enumerate(labels) if not label.startswith("intercept")]
    if 0 < len(dynamics) < len(labels):  # an intercept's size would flatten the others
        shown = d.add("dynamics", Select(dynamics), u=est.parameters)
    d.add("Estimates", Scope(ylabel="Estimate"), u=shown)
    d.add("Prediction error", Scope(), u=est.error)
    return d


def last_estimate(family: ModelFamily, result: Result, data: Record, forgetting: Any) -> Fit:
    """Make a Fit of the end of the online pass, which a run of the saved diagram then repeats."""
    assert isinstance(family, PolynomialFamily)
    structure, theta = family.structure(data), result.final("est.parameters")
    P, errors = result.final("est.covariance"), structure.errors(theta, data.u, data.outputs)
    newest_first, samples = (
        errors[np.isfinite(errors)][::-1],
        int(result.final("est.samples").min()),
    )
    factor = np.min(result.final("est.forgetting_factor") if forgetting == "auto" else forgetting)
    weights = factor ** np.arange(len(newest_first))
    used = np.isfinite(np.diag(P)).sum() * weights @ weights / max(weights.sum(), 1)
    freedom = weights.sum() - used
    return family.new_fit(
        structure,
        data,
        parameters=theta,
        covariance=P,
        noise_variance=float(weights @ newest_first**2 / freedom) if freedom > 0 else np.inf,
        samples=samples,
        assess=partial(_online_uncertainty, P, result.final("est.stderr"), samples - len(theta)),
        details={"forgetting": forgetting},
    )


def _online_uncertainty(P: Floats, stderr: Floats, freedom: int) -> Uncertainty:
    """Join an estimator's standard errors with the correlations of its covariance."""
    known = np.isfinite(stderr) & np.isfinite(np.diag(P)) & (np.diag(P) > 0)
    axes = np.zeros((known.sum(), len(P)))
    axes[:, known] = covariance_axes(P[np.ix_(known, known)])
    axes[:, known] *= stderr[known] / np.linalg.norm(axes[:, known], axis=0)
    return Uncertainty(axes, ~np.isfinite(stderr), freedom)
