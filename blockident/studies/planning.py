"""Planning a study: from a diagram and its options to a checked job for each setting."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from blockident.arrays import as_floats
from blockident.blocks.contract.block import Drain, Sink
from blockident.blocks.contract.boundary import Inport
from blockident.blocks.noise import WhiteNoise
from blockident.blocks.physical.state_filter import OnlineEstimator, estimators_among
from blockident.blocks.sinks import Scope
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.edits import with_settings
from blockident.diagrams.graph import End, Seed, Steps
from blockident.diagrams.plan import Plan
from blockident.diagrams.wires import Terminal
from blockident.engine.names import Names, name_signals
from blockident.engine.run import Progress
from blockident.errors import counted, faults_within, listing, refuse, shown, unknown
from blockident.settings import Settings
from blockident.studies.jobs import Job, Measure
from blockident.studies.sweeps import SweepPoint, describe_settings
from blockident.studies.truth import Truth, WiredTruth, from_plant, from_scopes, unknown_truth

MAX_RUNS = 10_000_000
MAX_POINTS = 200  # at which errors and recorded signals are kept, by default


def round_decimation(steps: int) -> int:
    """Return the least of 1, 2, 5, 10, 20, ... that leaves at most MAX_POINTS points in time."""
    strides = (int(digit * 10**power) for power in itertools.count() for digit in (1, 2, 5))
    return next(stride for stride in strides if steps <= MAX_POINTS * stride)


class StudyOptions(Settings):
    """The arguments of `monte_carlo` that can be checked without the diagram."""

    runs: int = Field(ge=1, le=MAX_RUNS)
    steps: Steps | None
    seed: Seed | None
    decimation: Steps | None
    workers: int | None = Field(ge=1, le=4096)
    measure: Measure | None
    progress: Progress | None


class StudyPlanner:
    """The maker of a study's jobs, which holds all that they share."""

    def __init__(
        self, diagram: Diagram, options: StudyOptions, record: list[End] | None, truth: Any
    ) -> None:
        self.diagram, self.plan = diagram, diagram.check()
        _check_repeatable(self.plan)
        self.steps = options.steps or diagram.steps or self.plan.stored_length()
        self.decimation = options.decimation or round_decimation(self.steps)
        self.options, self.record = options, record
        self.given_truths = _by_estimator(truth, self.plan)

    def job(self, settings: SweepPoint) -> Job:
        """Return the checked job for one setting. A fault in it names the setting."""
        with faults_within(f"With {describe_settings(settings)}" if settings else "", ": "):
            return self._job(settings)

    def _job(self, settings: SweepPoint) -> Job:
        diagram, plan = self.diagram, self.plan
        if settings:
            # A sweep over an order changes how many true values a Scope must have.
            scopes = plan.blocks_of(Scope).items()
            cleared = {f"{n}.truth": None for n, s in scopes if isinstance(s.truth, np.ndarray)}
            diagram = with_settings(diagram, cleared | settings)
            plan = diagram.check()
        plan.check_length(self.steps)
        names, outputs = name_signals(plan, None)
        estimators = _estimators(plan)
        truths = {name: self._truth(name, plan, names, settings) for name in estimators}
        wanted = _default_trajectories(plan, truths) if self.record is None else self.record
        trajectories = list(dict.fromkeys(names[name] for name in wanted))
        small = [name for name, output in outputs.items() if not plan.port(output).large]
        return Job(
            diagram=diagram,
            plan=plan,
            names=names,
            steps=self.steps,
            decimation=self.decimation,
            finals=list(dict.fromkeys(small + trajectories)),
            trajectories=trajectories,
            estimators=estimators,
            truths=truths,
            measure=self.options.measure,
        )

    def _truth(self, name: str, plan: Plan, names: Names, settings: SweepPoint) -> Truth:
        """Find an estimator's true parameters: as given, or else from the plant and the Scopes."""
        if name in self.given_truths:
            return _given(name, self.given_truths[name], plan, names)
        stated = list(from_scopes(plan, name))
        parameters = Terminal(name, "parameters")
        swept = (plan.blocks.get(setting.rpartition(".")[0]) for setting in settings)
        same_plant = all(isinstance(block, OnlineEstimator | WhiteNoise) for block in swept)
        if same_plant and plan.signals[parameters] == self.plan.signals[parameters]:
            stated += from_scopes(self.plan, name)
        truth = unknown_truth(plan, name)
        for source in [from_plant(plan, name), *stated]:
            truth = truth.filled(source)
        return truth


def _estimators(plan: Plan) -> dict[str, OnlineEstimator]:
    """Find the blocks that estimate parameters. A filter of states alone has none."""
    return {
        n: own for n, own in estimators_among(plan.blocks).items() if "parameters" in own.outputs
    }


def _check_repeatable(plan: Plan) -> None:
    """Refuse the blocks that take data from the caller or write to a file."""
    for name in plan.blocks_of(Inport):
        raise refuse(name, "a study has no inputs. Put a FromArray in the place of this Inport.")
    for name in plan.blocks_of(Drain):
        raise refuse(name, "every run of a study would write to it. Leave it out of the diagram.")


def _default_trajectories(plan: Plan, truths: Mapping[str, Truth]) -> list[End]:
    """Choose what to record if no error can be plotted: the estimates, or what the sinks show."""
    if any(truth.known for truth in truths.values()):
        return []
    sinks = plan.blocks_of(Sink)
    shown = [source for target, source in plan.sources.items() if target.block in sinks]
    return [*(Terminal(name, "parameters") for name in truths)] or [*shown]


def _by_estimator(truth: Any, plan: Plan) -> dict[str, Any]:
    """Turn the argument `truth` into a value for each estimator that it applies to."""
    estimators = _estimators(plan)
    if truth is None:
        return {}
    if not estimators:
        raise refuse("truth", "the diagram has no estimator to compare it with. Leave it out.")
    if not isinstance(truth, Mapping):
        if len({plan.signals[Terminal(name, "parameters")].labels for name in estimators}) > 1:
            problem = f"{listing(list(estimators))} do not have the same parameters."
            raise refuse("truth", f"{problem} Give it by name: {{{min(estimators)!r}: [...]}}.")
        return dict.fromkeys(estimators, truth)
    named = {str(name).removesuffix(".parameters"): value for name, value in truth.items()}
    for name in named.keys() - estimators.keys():
        raise unknown("truth", "estimator", name, estimators)
    return named


def _given(name: str, value: Any, plan: Plan, names: Names) -> Truth:
    """Check the truth that the user gave, as numbers or as the signal that carries them."""
    truth = unknown_truth(plan, name)
    if isinstance(value, End):
        signal = names.signals[names[value]]
        every = list(range(signal.size))
        given, size = Truth(truth.fixed, (WiredTruth(signal.name, every, every),)), signal.size
    else:
        try:
            given = Truth(as_floats(value).ravel())
        except ValueError as error:
            raise refuse("truth", f"{error}; got {shown(value)}.") from None
        size = given.fixed.size
    if size != truth.fixed.size:
        labels = ", ".join(names.signals[f"{name}.parameters"].captions())
        problem = f"has {counted(size, 'value')}, but {name} estimates {labels}."
        raise refuse("truth", f"{problem} Give one each, with NaN for any that is unknown.")
    return given._replace(origins=("the truth that was given",))
