"""The structure and the model of an online estimator, read from the result of its run."""

import numpy as np

from blockident.analysis.fitting.fit import Fit
from blockident.analysis.models.model import Model
from blockident.blocks.estimators.estimator import Estimator
from blockident.engine.result import Result, check_result
from blockident.engine.simulation import Simulation
from blockident.errors import listing, refuse, unknown
from blockident.structures.structure import Structure


def check_run(result: object) -> None:
    """Refuse anything but a Result, and name the next step for what is easily mistaken for one."""
    if isinstance(result, Simulation):
        problem = "expected a Result, and a Simulation keeps no record."
        raise refuse("", f"{problem} Pass the Result that its advance(...) returns.")
    if isinstance(result, Fit):
        problem = "expected a Result, as simulate gives; got a Fit."
        raise refuse("", f"{problem} Read fit.model, or print bi.validate(fit).")
    check_result(result)


def structures_in(result: Result) -> dict[str, Structure]:
    """Return the model structure of each estimator, by the estimator's name."""
    check_run(result)
    structures = {}
    for name, estimator in result.blocks(Estimator).items():
        inputs = {port: result.signal(f"{name}.{port}") for port in estimator.inputs}
        structures[name] = estimator.model_structure(inputs)
    return structures


def chosen_name(name: object, names: list[str], noun: str) -> str:
    """Return the name that was given or, if none was, the only one."""
    if name is not None and str(name) not in names:
        raise unknown("", noun, name, names)
    if name is None and len(names) != 1:
        found = f"several: {listing(names)}. Name one." if names else "none."
        raise refuse("", f"this needs the diagram's {noun}, and it has {found}")
    return names[0] if name is None else str(name)


def model(result: Result, name: object = None, sample: int | None = None) -> Model:
    """Return the linear model that an online estimator found.

    result: a run with an estimator of a polynomial model.
    name: the estimator's name, if the diagram has several.
    sample: the recorded sample whose estimate to take. By default it is the last.

    Example:
        >>> u = np.random.default_rng(0).normal(size=100)
        >>> y = bi.simulate(bi.ARX([1, -0.8], [0, 2], noise=False), inputs={"u": u})["y"]
        >>> bi.model(bi.simulate(bi.RecursiveARX(1, 1), inputs={"u": u, "y": y}))
        A = [1, -0.8]
        B = [0, 2]
    """
    structures = {name: own for name, own in structures_in(result).items() if own.dynamic}
    name = chosen_name(name, list(structures), "polynomial estimator")
    if not structures[name].linear:
        raise refuse(name, "is not linear. Make a Hammerstein block of its A, B, gamma and C.")
    theta = result.final(f"{name}.parameters")
    if sample is not None:
        ticks = result.ticks_of(f"{name}.parameters")
        from_end = isinstance(sample, int | np.integer) and sample < 0
        tick = result.first + result.steps + sample if from_end else sample
        if tick not in ticks:
            kept = f"{ticks.start} to {ticks.stop - 1}, in steps of {ticks.step}"
            raise refuse("sample", f"{sample} was not recorded. Choose from {kept}.")
        theta = result[f"{name}.parameters"][ticks.index(tick)]
    return Model(**vars(structures[name].model(theta)), dt=result.dt_of(f"{name}.parameters"))
