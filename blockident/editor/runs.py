"""Running the diagram in the background: at full speed, or paced by the clock."""

import contextvars
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from blockident.blocks.contract.block import Drain
from blockident.blocks.physical.derived import Derived
from blockident.blocks.physical.state_filter import estimators_among
from blockident.data.time.sample_time import tick_length
from blockident.diagrams.diagram import Diagram, Subsystem
from blockident.diagrams.plan import Plan
from blockident.engine.result import Result
from blockident.engine.simulation import Simulation
from blockident.errors import BlockidentError, InputError, Interrupted, RunError
from blockident.views.live import concatenated

USUAL_STEPS = 1_000  # where nothing says when a run ends
MAX_VALUES = 30_000_000  # beyond which only what is shown is recorded
FRAME_SECONDS, WINDOW_SECONDS, MAX_FRAME = 0.05, 30.0, 100_000  # of a live run, by the clock
UNTIMED_RATE = 50  # samples a second, for a diagram without a sample time

Status = Literal["running", "live", "done", "stopped", "failed"]


@dataclass(eq=False)
class Job:
    """One run. Runs with the same `stamp` are of the same diagram, on the same logs."""

    diagram: Diagram
    stamp: str
    probes: list[str]
    speed: float | None = None  # of a live run
    status: Status = "running"
    done: int = 0
    total: int = 0
    seconds: float = 0.0
    result: Result | None = None
    error: BlockidentError | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)

    def start(self, after: "Job | None") -> None:
        work = contextvars.copy_context().run
        threading.Thread(target=work, args=(self._work, after), daemon=True).start()

    def _work(self, after: "Job | None") -> None:
        if after:
            after.ended.wait()
        began, status = time.perf_counter(), "failed"
        try:
            if not (self.speed or self.stop.is_set()):
                self._run()
            while self.speed and not self._run_live(self.speed):
                self.result = None
            status = "stopped" if self.stop.is_set() else "done"
        except Interrupted as stop:
            self.result, status = stop.result, "stopped"
        except BlockidentError as error:
            self.error = error
            if isinstance(error, RunError) and error.result.steps:
                self.result = concatenated(self.result, error.result)
        finally:
            self.seconds, self.status = time.perf_counter() - began, status  # type: ignore[assignment]
            self.ended.set()

    def _run(self) -> None:
        plan = self.diagram.check()
        self.total = self.diagram.steps or min(plan.lengths.values(), default=USUAL_STEPS)
        live = Simulation(self.diagram, record=self._recorded(plan, self.total), all_finals=True)
        self.result = live.advance(steps=self.total, progress=self._note)

    def _note(self, done: int, total: int) -> None:
        self.done = done
        if self.stop.is_set() and done < total:
            raise KeyboardInterrupt

    def _recorded(self, plan: Plan, steps: int) -> list[Any]:
        """Record all that is small, or else the scopes, the probes and what a verdict needs."""
        small = [output for output in plan.signals if not plan.port(output).large]
        if steps * sum(plan.signals[output].size for output in small) <= MAX_VALUES:
            return [*small, *self._known_probes(plan)]
        estimators, derived = estimators_among(plan.blocks), plan.blocks_of(Derived)
        fed = [source for target, source in plan.sources.items() if target.block in estimators]
        own = [o for o in small if o.block in estimators or o.block in derived]
        return [*fed, *(o for o in own if o.port not in tuple("ABCDF")), *self._known_probes(plan)]

    def _known_probes(self, plan: Plan) -> list[str]:
        known = {*map(str, plan.signals), *plan.subsystem_ports}
        return [probe for probe in self.probes if probe in known]

    def _run_live(self, speed: float) -> bool:
        """Run on until stopped, and take up each new `diagram` without losing the state.

        It returns False if a change needs a fresh start.
        """
        plan, running = self.diagram.check(), self.diagram
        rate = speed * (UNTIMED_RATE if plan.dt is None else 1 / tick_length(plan.dt))
        window = min(round(WINDOW_SECONDS * rate) + 2, MAX_FRAME)
        end = min(plan.lengths.values(), default=2**62)
        live = Simulation(running, record=self._recorded(plan, window))
        began, self.status = time.monotonic(), "live"
        while live.tick < end and not self.stop.wait(FRAME_SECONDS * bool(live.tick)):
            if (wanted := self.diagram) is not running:
                try:
                    for name, changes in differences(running, wanted) or []:
                        live.set(name, **changes)
                except InputError:
                    return False
                running = wanted
            due = int((time.monotonic() - began) * rate) + 1 - live.tick
            if (count := min(due, MAX_FRAME, end - live.tick)) > 0:
                frame = live.advance(steps=count, progress=self._note)
                self.result = _latest(concatenated(self.result, frame), window)
                self.done = live.tick
        return True


def _latest(result: Result, steps: int) -> Result:
    first = max(result.first, result.first + result.steps - steps)
    cut = replace(result, first=first, steps=result.first + result.steps - first)
    kept = {name: rows[len(rows) - len(cut.ticks_of(name)) :] for name, rows in result.items()}
    return replace(cut, recorded=kept)


def differences(
    old: Diagram, new: Diagram, prefix: str = ""
) -> list[tuple[str, dict[str, Any]]] | None:
    """List the parameters that differ, by block. None says that more than those does."""
    kinds = [{name: type(block) for name, block in own.blocks.items()} for own in (old, new)]
    if kinds[0] != kinds[1] or sorted(old.wires) != sorted(new.wires) or old.timing != new.timing:
        return None
    found = []
    for name, block in new.blocks.items():
        if block == (before := old[name]):
            continue
        if isinstance(block, Subsystem) and isinstance(before, Subsystem):
            if (
                block.diagram == before.diagram
                or (inner := differences(before.diagram, block.diagram, f"{prefix}{name}/")) is None
            ):
                return None
            found += inner
        else:
            names = block.model_fields_set | before.model_fields_set
            found.append((prefix + name, {own: getattr(block, own) for own in names}))
    return found


def without_drains(diagram: Diagram) -> Diagram:
    """Leave out the blocks that write files, which a run that follows every edit must not."""
    diagram = diagram.copy()
    diagram.graph.remove_nodes_from(diagram.blocks_of(Drain))
    for name, block in diagram.blocks_of(Subsystem).items():
        diagram.replace(name, block.replace(diagram=without_drains(block.diagram)))
    return diagram


def files_read(diagram: Diagram) -> Iterator[Path]:
    """Yield its logs and the files of its subsystems."""
    for block in diagram.blocks.values():
        if isinstance(block, Subsystem):
            yield from filter(None, [block.diagram.file, *files_read(block.diagram)])
        elif not isinstance(block, Drain):
            yield from (diagram.folder / path for path in block.files_used())
