"""Grey-box fits: the parameters of Equations, by least squares on their simulation's errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from blockident.analysis.fitting.equation_runs import Piece, Runner, divided, whole_pieces
from blockident.analysis.fitting.equation_structure import EquationStructure
from blockident.analysis.fitting.family import ModelFamily
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.identifiability import (
    Assessment,
    assessed,
    hardly_told_apart,
)
from blockident.analysis.fitting.piece_lengths import best_solution
from blockident.analysis.fitting.shooting import Shooting, Solution
from blockident.analysis.records import MIN_SAMPLES, Record
from blockident.blocks.physical.equations import Equations
from blockident.blocks.physical.unknowns import Name, Unknown, Unknowns, check_names
from blockident.data.time.sample_time import agreed, seconds_of, stated, tick_length
from blockident.errors import counted, refuse
from blockident.settings import Settings
from blockident.structures.initial_state import MAX_CORRELATION, StatePrior

KIND = "equations"
MAX_FIRST_STATES = 1_000  # of all the logs and all their parts between gaps
ON_BOUND = 1e-3  # of a standard error

IN_PIECES = (
    "The model integrates or is unstable, so a whole simulation strays from the data. It was "
    "fitted in pieces of about {:,} samples, each from a state of its own."
)
HELD_BACK = "{} ends on a bound. The standard errors do not allow for that."
NO_DT = (
    "the equations are in seconds, and the data show no sample time. Give it as dt, or give dt=1 "
    "if they count time in samples."
)


class GreyBoxOptions(Settings):
    estimate: Unknowns | None = None
    known_initial: bool | Name | tuple[Name, ...] = False


@dataclass(frozen=True, eq=False, kw_only=True)
class GreyBoxFamily(ModelFamily):
    """Equations, with the parameters to estimate.

    inputs, outputs: the names in them of a record's columns.
    known_states: those whose first values are as the equations give them, in every log.
    """

    equations: Equations
    estimate: Mapping[str, Unknown]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    known_states: tuple[str, ...] = ()
    name: str = KIND
    orders: dict[str, Any] = field(default_factory=dict)

    linear: ClassVar[bool] = False
    takes_outputs: ClassVar[bool] = True

    @classmethod
    def of(
        cls, equations: Equations, inputs: tuple[str, ...], outputs: tuple[str, ...], **options: Any
    ) -> "GreyBoxFamily":
        """Check the user's options. By default every parameter is estimated."""
        given, states = GreyBoxOptions(**options), equations.system.states
        estimate = given.estimate
        if estimate is None:
            seen = equations.system.seen_through(outputs)
            estimate = {name: Unknown() for name in equations.parameters if name in seen}
        if not estimate:
            raise refuse("estimate", "there is nothing to fit. Name a parameter of the equations.")
        equations.check_unknowns(estimate, outputs)
        for name in (name for name, own in estimate.items() if own.drift):
            raise refuse(f"estimate.{name}", "a fit has no drift. Leave it out, or use an EKF.")
        known: Any = given.known_initial
        known = states * known if isinstance(known, bool) else tuple(np.ravel(known).tolist())
        check_names("known_initial", known, "state", states)
        names = {"inputs": inputs, "outputs": outputs, "known_states": known}
        return cls(equations=equations, estimate=estimate, **names)

    def fit(self, record: Record) -> Fit:
        cure = "Resample the data, or change the sample_time of the equations."
        times = stated(record.dt, "the data"), stated(self.equations.sample_time, "the equations")
        record = record._replace(dt=seconds_of(agreed(times, cure)))
        problem = self._problem(record)
        pieces = whole_pieces(record.u, record.outputs, record.ticks)
        self._check(record, pieces)
        system = self.equations.system
        with np.errstate(all="ignore"):
            found, length = best_solution(problem, pieces, record.u)
            if system.jumps_with([*system.states, *self.estimate]):
                problem = problem.with_secants(found)
                found = problem.solved(found, problem.doubt)
            assessment = assessed(problem, found, list(self.estimate), is_cut=bool(length))
            first = found if found.pieces[0].start == pieces[0].start else None
            first = first or problem.started(divided(pieces, length or 1)[:1], found.theta) or found
        start = dict(zip(system.states, first.starts[0].tolist(), strict=True))
        structure = EquationStructure(
            block=self.equations.replace(initial=start),
            unknowns={name: own.with_std(None) for name, own in self.estimate.items()},
            inputs=self.inputs,
            outputs=self.outputs,
            dt=record.dt,
            prior=_prior(problem, found),
            usual_inputs=np.nanmean(record.u, axis=0),
            piece_length=length,
        )
        remarks = [IN_PIECES.format(length)] if length else []
        remarks += self._remarks(problem, found, assessment)
        return self.new_fit(
            structure,
            record,
            parameters=found.theta,
            noise_variance=(found.noise**2).squeeze()[()],
            samples=int(np.isfinite(found.errors).any(axis=1).sum()),
            assess=assessment.of_parameters,
            remarks=tuple(remarks),
        )

    def _problem(self, record: Record) -> Shooting:
        equations, unknowns = self.equations, self.estimate.values()
        states, names = equations.system.states, tuple(self.estimate)
        lower, upper = np.transpose([own.bounds for own in unknowns])
        dt = tick_length(record.dt)
        return Shooting(
            runner=Runner(equations, names, self.outputs, self.inputs, record.u, dt),
            y=record.outputs,
            guess=equations.values_of(names),
            doubt=np.array([own.std or np.inf for own in unknowns]),
            lower=lower,
            upper=upper,
            first_state=equations.values_of(states),
            is_free=np.array([state not in self.known_states for state in states], dtype=bool),
        )

    def _check(self, record: Record, pieces: list[Piece]) -> None:
        if record.dt is None and self.equations.is_continuous():
            raise refuse("dt", NO_DT)
        first_states = len(pieces) * len(self.equations.system.states)
        if first_states > MAX_FIRST_STATES:
            problem = f"the logs and the gaps in their inputs leave {first_states:,} first states"
            limit = f"to fit, and the limit is {MAX_FIRST_STATES:,}."
            raise refuse("", f"{problem} {limit} Use fewer logs, or fill the gaps.")
        rows = np.concatenate([record.outputs[:0], *(record.outputs[own.rows] for own in pieces)])
        readings = np.isfinite(rows).sum(axis=0)
        if not readings.all():
            name = record.output_names[readings.argmin()]
            raise refuse(name, "has no reading in any row with all the inputs. Check the columns.")
        if readings.sum() < (needed := max(MIN_SAMPLES, 2 * (len(self.estimate) + first_states))):
            problem = f"too few rows: {counted(readings.sum(), 'reading')} to estimate from."
            raise refuse("", f"{problem} It takes at least {needed}.")

    def _remarks(self, problem: Shooting, found: Solution, assessment: Assessment) -> list[str]:
        uncertainty, names = assessment.uncertainty, list(self.estimate)
        room = np.minimum(found.theta - problem.lower, problem.upper - found.theta)
        is_held = room < ON_BOUND * np.linalg.norm(uncertainty.axes, axis=0)
        remarks = [HELD_BACK.format(names[i]) for i in np.flatnonzero(is_held)]
        remarks += [assessment.problem] if assessment.problem else []
        return remarks + hardly_told_apart(names, found.theta, uncertainty.axes)


def _prior(problem: Shooting, found: Solution) -> StatePrior:
    """Describe the states and the errors of a solution, for the starts of later simulations."""
    problem.simulated(found.pieces, found.theta, found.starts)
    x = np.vstack([problem.runner.states[piece.rows] for piece in found.pieces])
    axes = np.linalg.qr((x - x.mean(axis=0)) / np.sqrt(len(x)), mode="r") if x.size else x[:0]
    series = [errors[np.isfinite(errors)] for errors in found.errors.T]
    correlation = np.array([e[1:] @ e[:-1] / (e @ e or 1.0) for e in series])
    deviation = 1 / problem.weights(found.noise)
    return StatePrior(
        x.mean(axis=0), np.asarray(axes), deviation, correlation.clip(0, MAX_CORRELATION)
    )
