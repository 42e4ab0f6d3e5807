"""What every offline method returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from blockident.analysis.estimates import Estimates
from blockident.analysis.models.model import Model, listed
from blockident.analysis.records import Record, checked_record
from blockident.arrays import Floats
from blockident.blocks.catalogue import BLOCK_TYPES
from blockident.blocks.contract.block import Block, timed
from blockident.blocks.estimators.estimator import Estimator
from blockident.errors import counted, refuse
from blockident.structures.structure import Structure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """A model fitted to a whole record, by `fit`, `fit_iml` or `fit_hammerstein_wiener`.

    `validate` and `report` take it. The entries of `details` and the parameters of its `block`
    can be read as attributes, such as `fit.losses` or `fit.gamma`.

    kind: the name of the model, such as "arx".
    orders: its orders by name, whether they were given or chosen.
    structure: the set of models that it was picked from.
    parameters: the estimate, theta.
    covariance: the covariance of theta, divided by the noise variance, if the noise is white.
    noise_variance: the variance of the one-step errors.
    samples: the number of rows that could be used.
    record: the data that it was fitted to.
    recursive: what makes an online estimator of the same model, if there is one.
    online_stderr: the standard errors, if theta is the last estimate of a method that forgets.
    details: whatever else the method has to show.

    Example:
        >>> log = bi.read_log("heater.csv")
        >>> u, y = log["power (%)"], log["temperature (°C)"]
        >>> fit = bi.fit(u, y, na=2, nb=1, nk=2)
        >>> fit.estimates.labels, fit.estimates.values.round(2).tolist()
        (['a1', 'a2', 'b1', 'intercept'], [-1.41, 0.46, 0.03, 1.05])
        >>> fit.simulate(u, y).shape == y.shape
        True
    """

    kind: str
    orders: dict[str, Any]
    structure: Structure
    parameters: Floats
    covariance: Floats
    noise_variance: float
    samples: int
    record: Record
    recursive: Callable[..., Estimator | None] | None = None
    online_stderr: Floats | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def labels(self) -> list[str]:
        """The name of each parameter."""
        return self.structure.labels

    @cached_property
    def stderr(self) -> Floats:
        """The standard error of each parameter. It is infinite if the data do not determine it.

        It allows for noise that is coloured, uneven or heavy-tailed, as `covariance` does not.
        """
        if self.online_stderr is not None:
            return self.online_stderr
        from blockident.analysis.fitting.standard_errors import robust_variances  # slow to load

        u, y = self.record.u, self.record.y[:, None]

        def errors(theta: Floats) -> Floats:
            return self.structure.errors(theta, u, y)[:, 0]

        known = self.parameters, self.covariance, self.noise_variance
        return np.sqrt(robust_variances(errors, *known, size=np.sqrt(np.nansum(y * y))))

    @property
    def estimates(self) -> Estimates:
        """The parameters, with their labels, standard errors and intervals."""
        freedom = self.samples - len(self.parameters)
        return Estimates(self.labels, self.parameters, self.stderr, freedom)

    @property
    def dt(self) -> float | None:
        """The sample time, if it is known."""
        return self.record.dt

    @cached_property
    def model(self) -> Model:
        """The linear model or, for a nonlinear fit, its approximation at the operating point."""
        return Model(**vars(self.structure.model(self.parameters)), dt=self.dt)

    def block(self, noise: bool = False) -> Block:
        """Return the fitted plant as a block.

        noise: whether the block has an input e for the noise.
        """
        plant = self.structure.plant(self.parameters)
        return BLOCK_TYPES[plant.pop("type")](**plant, noise=noise, **timed(self.dt))

    def estimator(self, **options: Any) -> Estimator:
        """Return an online estimator that goes on from this fit.

        options: further parameters of the estimator, such as `forgetting`.
        """
        known = self.structure.linear and np.isfinite(self.covariance).all()
        start = {"initial_parameters": self.parameters, "initial_covariance": self.covariance}
        options = start | {"at_rest": False} | timed(self.dt) | options
        if known and self.recursive and (estimator := self.recursive(**options)):
            return estimator
        rule = "only a linear fit with known error bars and a recursive form can go on online."
        raise refuse("estimator", rule)

    def errors(self, u: Any, y: Any) -> Floats:
        """Return the errors of predicting y one step ahead, with NaN where that cannot be done.

        Arrays give a value for each of their rows. Series are first put on one grid by their index.

        u: the inputs, with a column for each.
        y: the measured output.
        """
        return self.structure.errors(self.parameters, *self._columns(u, y))[:, 0]

    def simulate(self, u: Any, y: Any) -> Floats:
        """Return the model's output from the inputs alone, in the same rows as `errors`.

        u: the inputs, with a column for each.
        y: the measured output, which serves only to find the initial state.
        """
        return self.structure.simulate(self.parameters, *self._columns(u, y))[:, 0]

    def _columns(self, u: Any, y: Any) -> tuple[Floats, Floats]:
        record, inputs = checked_record("fit", u, y, self.dt), self.record.u.shape[1]
        if record.u.shape[1] != inputs:
            raise refuse("u", f"has shape {np.shape(u)}, for {counted(inputs, 'input')}.")
        return record.u, record.y[:, None]

    def __getattr__(self, name: str) -> Any:
        if "details" in vars(self) and not name.startswith("_"):  # unpickling asks an empty one
            for known in self.details, self.structure.plant(self.parameters):
                if name in known:
                    return known[name]
        raise AttributeError(f"this Fit has no attribute {name!r}")

    def __repr__(self) -> str:
        if self.structure.linear:
            return repr(self.model)
        return listed({k: value for k, value in self.block().given().items() if k != "noise"})
