"""What `identify` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.names import orders_in_words
from blockident.analysis.online_pass import OnlineRun
from blockident.analysis.validation.verdict import ShownAsReport, Validation
from blockident.arrays import json_numbers
from blockident.blocks.physical.equations import Equations
from blockident.data.time.sample_time import SampleTime
from blockident.diagrams.diagram import Diagram
from blockident.engine.result import Result

NO_SAMPLE_TIME = "The log shows no sample time, so times are in samples. Give one with dt (--dt)."


@dataclass(frozen=True, eq=False, repr=False)
class Identification(ShownAsReport):
    """What `identify` found. Print it for the verdict, the model and the evidence.

    name: the names of the logs' files.
    fit: the Fit, whose `model` and `orders` can also be read here.
    validation: the verdict on it.
    diagram: the nearest online estimator, wired to the estimation rows.
    sample_time: the sample time and where it came from, if it is known.
    log_notes: what was doubtful or left out when the log was read.

    Example:
        >>> found = bi.identify("heater.csv", u="power", y="temperature", model="arx")
        >>> found.to_dict()["model"], found.model.dt
        ('arx', 2.0)
    """

    name: str
    fit: Fit
    validation: Validation
    diagram: Diagram
    sample_time: SampleTime | None
    log_notes: tuple[str, ...]
    _run: OnlineRun

    @property
    def result(self) -> Result:
        """The run of the `diagram`. It is made when it is first read, as that may compile."""
        return self._run.result

    @property
    def reading(self) -> tuple[str, ...]:
        """How the log was read: where its sample time came from, and what was left out."""
        known = self.sample_time
        return f"The sample time is {known}." if known else NO_SAMPLE_TIME, *self.log_notes

    @property
    def model(self) -> Any:
        return self.fit.model

    @property
    def orders(self) -> dict[str, Any]:
        return self.fit.orders

    @property
    def candidates(self) -> pd.DataFrame:
        """A row for each model that was tried, the chosen one first. Fits are in percent."""
        if "candidates" in self.fit.details:
            return pd.DataFrame(self.fit.details["candidates"])
        orders, size = orders_in_words(self.orders), len(self.fit.parameters)
        return pd.DataFrame(
            [{"model": self.fit.kind, "orders": orders, "parameters": size, "chosen": True}]
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as JSON values, with None for what is not known."""
        check, fit, block = self.validation, self.fit, self.fit.block()
        outputs = list(fit.record.output_names)
        if isinstance(block, Equations):
            system = {}
        elif outputs[1:]:
            system = {"state_space": {name: block.given()[name] for name in "ABCD"}}
        else:
            system = {
                name: json_numbers(getattr(self.model, name)) for name in [*"ABCDF", "intercept"]
            }
        numbers = {
            "error": check.error,
            "simulation_fit": check.simulation_fit,
            "simulation_fits": [output.simulation_fit for output in check.outputs],
            "prediction_fit": check.prediction_fit,
            "simulation_rmse": max(output.simulation_rmse for output in check.outputs),
            "whiteness_p_value": check.whiteness.p_value,
            "independence_p_value": check.independence.p_value,
            "parameters": fit.parameters,
            "stderr": fit.stderr,
        }
        physical = fit.estimates if isinstance(block, Equations) else fit.characteristics
        figures = np.transpose(
            [physical.values, np.asarray(physical.stderr), *physical.intervals().T]
        )
        return {
            "model": fit.kind,
            "orders": self.orders,
            "inputs": check.inputs,
            "output": outputs if outputs[1:] else outputs[0],
            "labels": fit.labels,
            **system,
            **{name: json_numbers(value) for name, value in numbers.items()},
            "characteristics": {
                label: dict(zip(["value", "stderr", "low", "high"], row, strict=True))
                for label, row in zip(physical.labels, json_numbers(figures), strict=True)
            },
            "dt": fit.dt,
            "dt_source": self.sample_time.source if self.sample_time else None,
            "log_notes": list(self.log_notes),
            "block": {"type": type(block).__name__} | block.given(),
            "grade": check.grade,
            "passed": check.passed,
            "biased": check.bias is not None,
            "verdict": check.verdict,
            "advice": check.problems[1:] + check.notes,
            "candidates": self.candidates.astype(object).where(pd.notna, None).to_dict("records"),
        }
