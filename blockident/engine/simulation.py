"""Running a diagram or a single block: all at once, frame by frame, or sample by sample."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from blockident.blocks.contract.block import Block
from blockident.blocks.contract.boundary import Inport
from blockident.data.files import PathLike, as_path, logs_behind
from blockident.data.time.sample_time import SampleTime
from blockident.data.writing import Destination
from blockident.diagrams.diagram import Diagram, from_document
from blockident.diagrams.edits import with_changes
from blockident.diagrams.graph import End
from blockident.diagrams.migration import built_for_version_1
from blockident.engine import checkpoints, input_data
from blockident.engine.changes import carry_over
from blockident.engine.recorder import as_list
from blockident.engine.repeat import Repeat
from blockident.engine.result import Result, Sample
from blockident.engine.run import Progress, Run, RunOptions
from blockident.errors import faults_within, refuse, shown

BUSY = "this Simulation is in the middle of a run. Wait until that call has returned."


class Simulation:
    """A diagram or a single block with its state, which goes on from where it stopped.

    Single steps, frames and one long run give the same numbers, bit for bit. Threads may share a
    Simulation, and each call then waits for the one before.

    system: the diagram, or one block, whose ports then go by their own names.
    seed: the seed of the noise. The default is the diagram's.
    record: the signals to keep, besides those wired to sinks. The default is every output but those
        that grow as the square of the parameter count, such as `covariance`. `step` gives those
        too, so it is faster with a `record` where there are many parameters. An estimator's
        `stderr` is worked out only if it is recorded or wired.
    decimation: n, to keep only every nth sample.
    dt: the sample time of a single block. By default it is that of the block's model or of the
        inputs' pandas index, or else unknown. A diagram has its own.
    compiled: with False the kernels run as plain Python, where a debugger can step into them.
    chunk: how many samples of noise and data are prepared at a time. Results do not depend on it.
    all_finals: whether to keep up outputs such as `stderr` even if they are not recorded, so that
        every frame has their final values.

    Example:
        >>> live = bi.Simulation(bi.ARX([1, -0.5], [0, 1], noise=False))
        >>> live.advance({"u": [1, 1, 1]})["y"].tolist()
        [0.0, 1.0, 1.5]
        >>> print(live.step(u=1)["y"], live.tick)
        1.75 4
    """

    def __init__(
        self,
        system: Diagram | Block,
        *,
        seed: int | None = None,
        record: Iterable[End] | End | None = None,
        decimation: int = 1,
        dt: float | None = None,
        compiled: bool = True,
        chunk: int | None = None,
        all_finals: bool = False,
    ) -> None:
        options = RunOptions(
            seed=seed, decimation=decimation, chunk=chunk, compiled=compiled, all_finals=all_finals
        )
        self._set_up(*_as_diagram(system, dt), as_list(record), options, None)

    def _set_up(
        self,
        diagram: Diagram,
        single_block: str | None,
        record: list[End] | None,
        options: RunOptions,
        input_time: SampleTime | None,
    ) -> None:
        self.diagram, self._inports = diagram, diagram.blocks_of(Inport)
        self._single_block, self._record = single_block, record
        self._options, self._input_time = options, input_time
        self._run: Run | None = None
        self._frame: tuple[Any, int] = None, 0  # the last frame's pandas index, and its first tick
        # The lock makes other threads wait. `_busy` stops a callback of this one from re-entering.
        self._lock, self._busy = threading.RLock(), False
        if all(inport.shape is not None for inport in self._inports.values()):
            self._run_for({}, {})

    def __reduce__(self) -> NoReturn:
        raise refuse("", "a Simulation holds machine addresses. To copy it, save and load it.")

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Make other threads wait, and refuse a call from within a callback of this one."""
        with self._lock:
            if self._busy:
                raise refuse("", BUSY)
            try:
                self._busy = True
                yield
            finally:
                self._busy = False

    @property
    def tick(self) -> int:
        """The number of samples that have been run."""
        return self._run.tick if self._run else 0

    @property
    def dt(self) -> float | None:
        """The seconds between samples, or None while that is unknown."""
        return self._run.plan.dt if self._run else self.diagram.dt

    def step(self, /, **inputs: Any) -> Sample:
        """Run one sample, and return the new value of each signal by name.

        inputs: a value for each Inport, or for each input of a single block.

        Example:
            >>> bi.Simulation(bi.Gain(2)).step(u=[1, 3])["y"].tolist()
            [2.0, 6.0]
        """
        with self._lock:  # as in `_exclusive`, which would cost a third of a step
            if self._busy:
                raise refuse("", BUSY)
            try:
                self._busy = True
                return self._put_inputs(inputs).step()
            finally:
                self._busy = False

    def _put_inputs(self, inputs: Mapping[str, Any]) -> Run:
        """Give the Inports one sample, and return the run."""
        if self._run and self._run.put_inputs(inputs):
            return self._run
        values = input_data.as_arrays(inputs, self._inports)
        run = self._run_for(inputs, {name: value.shape for name, value in values.items()})
        run.put_inputs({name: value.ravel() for name, value in values.items()})
        return run

    def set(self, name: End | None = None, /, **changes: Any) -> None:
        """Change parameters of a block between steps, and keep all state.

        A parameter that only gives a first value, such as `initial`, does not move a state that is
        under way. It counts before the first sample, and at an estimator's next reset.

        name: the block, or a path such as `rig/pid`. Leave it out for a single block.
        changes: the new values, by the parameters' names.

        Example:
            >>> live = bi.Simulation(bi.Gain(2))
            >>> live.set(gain=5)
            >>> print(live.step(u=1)["y"])
            5.0
        """
        with self._exclusive():
            if name is None and self._single_block is None:
                raise refuse("set", 'name the block first, as in set("pid", kp=2).')
            path = str(self._single_block if name is None else name)
            diagram = with_changes(self.diagram, path, changes)
            if old := self._run:
                new = self._new_run(diagram, self._input_time)
                carry_over(old, new, path)
                self._run = new
            self.diagram, self._inports = diagram, diagram.blocks_of(Inport)

    def save(self, path: PathLike) -> None:
        """Write a checkpoint, from which `Simulation.load` goes on bit for bit.

        path: the file, which ends in .npz.

        Example:
            >>> live = bi.Simulation(bi.WhiteNoise())
            >>> frame = live.advance(steps=10)
            >>> live.save("state.npz")
            >>> print(bi.Simulation.load("state.npz").step()["y"] == live.step()["y"])
            True
        """
        with self._lock:
            destination = Destination(path, [".npz"], self.diagram.protected_files())
            options = {"seed": self.diagram.seed} | self._options.model_dump(exclude_none=True)
            record = None if self._record is None else list(map(str, self._record))
            fields = {"solo": self._single_block, "input_time": self._input_time, "record": record}
            checkpoints.write(destination, self.diagram, self._run, options=options, **fields)

    @staticmethod
    def load(path: PathLike, system: Diagram | Block | None = None) -> "Simulation":
        """Return the Simulation that a checkpoint holds, ready to go on. `save` has an example.

        path: the checkpoint.
        system: the diagram or block that was running. It is needed only if that has an ODE, or a
            block of your own that is not registered.
        """
        header, state = checkpoints.read(path)
        if system is not None:
            diagram, _ = _as_diagram(system, header.dt if isinstance(system, Block) else None)
            checkpoints.check_match(path, header.outline, checkpoints.digests(diagram))
            diagram = built_for_version_1(diagram) if header.version == 1 else diagram
        elif header.diagram is None:
            raise refuse(str(path), "its diagram has blocks of your own. Pass the diagram too.")
        live = Simulation.__new__(Simulation)
        # Version 1 has no checksum, so a fault in its diagram may well be damage.
        with faults_within(f"{path} may be damaged" if header.version == 1 else str(path), ": "):
            if system is None:
                diagram = from_document(header.diagram, as_path(path).parent)
            for name, given in header.inports.items():
                diagram.replace(name, Inport(**given))
            record: list[End] | None = None if header.record is None else [*header.record]
            options = RunOptions(**header.options)
            live._set_up(diagram, header.solo, record, options, header.input_time)
        checkpoints.resume(path, header, state, live._run)
        return live

    def advance(
        self,
        inputs: Mapping[str, Any] | None = None,
        steps: int | None = None,
        progress: Progress | None = None,
    ) -> Result:
        """Run a frame of samples, and return the Result of that frame.

        inputs: a row per sample for each input. Series and DataFrames with a time index are aligned
            by it. A gap in the index, also since the frame before, becomes missing samples.
        steps: the number of samples. By default it is the length of the inputs, or else the
            diagram's `steps`, or else what is left of its stored data.
        progress: a function that is called now and then with the samples done and their total.

        Example:
            >>> live = bi.Simulation(bi.WhiteNoise(), dt=1)
            >>> live.advance(steps=2).time.tolist(), live.advance(steps=2).time.tolist()
            ([0.0, 1.0], [2.0, 3.0])
        """
        with self._exclusive():
            index, start = self._frame
            done = self.tick - start
            before = index[:done] if index is not None and 0 < done <= len(index) else None
            inputs = {} if inputs is None else inputs
            given, time, index = input_data.align_inputs(inputs, self.diagram, self.dt, before)
            frames = input_data.as_arrays(given, self._inports)
            steps = input_data.steps_of(frames, RunOptions(steps=steps, progress=progress).steps)
            if self._run is None:
                input_data.refuse_row_vectors(frames)
            self._note_logs(logs_behind(given.values()))
            shapes = {name: frame.shape[1:] for name, frame in frames.items()}
            run = self._run_for(given, shapes, time)
            self._frame = index, self.tick
            result = run.advance(frames, steps or run.natural_length(), progress)
            repeat = Repeat(self._single_block, self._input_time, self._options)
            return result if result.first else replace(result, repeat=repeat)

    def _note_logs(self, logs: list[Path]) -> None:
        """Note the logs that some inputs came from, and refuse one that a block writes to."""
        if new := [log for log in dict.fromkeys(logs) if log not in self.diagram.logs]:
            noted = self.diagram.copy()
            noted.logs += tuple(new)
            if self._run and self._run.drains:
                noted.check(self._input_time)
            self.diagram.logs = noted.logs

    def _run_for(
        self,
        data: Mapping[str, Any],
        shapes: Mapping[str, tuple[int, ...]],
        time: SampleTime | None = None,
    ) -> Run:
        """Return the run, which is built once the inputs' shapes are known, and check those."""
        if self._run is None or (time and not self.tick):
            diagram = input_data.with_shapes(self.diagram, data, shapes)
            self._run = self._new_run(diagram, time or self._input_time)
            self._input_time = time or self._input_time
            self.diagram, self._inports = diagram, diagram.blocks_of(Inport)
        input_data.check_frames(self._run.plan, shapes, time)
        return self._run

    def _new_run(self, diagram: Diagram, input_time: SampleTime | None) -> Run:
        plan = diagram.check(input_time)
        return Run(diagram, self._single_block, self._record, self._options, plan)


def simulate(
    system: Diagram | Block,
    steps: int | None = None,
    *,
    inputs: Mapping[str, Any] | None = None,
    seed: int | None = None,
    record: Iterable[End] | End | None = None,
    decimation: int = 1,
    dt: float | None = None,
    progress: Progress | None = None,
    compiled: bool = True,
    chunk: int | None = None,
) -> Result:
    """Run a diagram, or one block, from its initial state, and return the Result.

    system: the diagram, or one block, whose ports then go by their own names.
    steps: the number of samples. By default it is the length of the inputs, or else the diagram's
        `steps`, or else the length of its shortest stored data.
    inputs: a row per sample for each Inport, or for each input of a single block, by name.
    seed: the seed of the noise. The default is the diagram's.
    record: the signals to keep, besides those wired to sinks. The default is every output but those
        that grow as the square of the parameter count, such as `covariance`.
    decimation: n, to keep only every nth sample.
    dt: the sample time of a single block. A diagram has its own.
    progress: a function that is called now and then with the samples done and their total.
    compiled: with False the kernels run as plain Python, where a debugger can step into them.
    chunk: how many samples of noise and data are prepared at a time. Results do not depend on it.

    Example:
        >>> d = bi.Diagram()
        >>> u, e = d.add("u", bi.PRBS()), d.add("e", bi.WhiteNoise(std=0.01))
        >>> y = d.add("plant", bi.ARX([1, -0.8], [0, 0.5]), u=u, e=e)
        >>> est = d.add("est", bi.RecursiveARX(na=1, nb=1), u=u, y=y)
        >>> bi.simulate(d, steps=1000).final("est.parameters").round(2).tolist()
        [-0.8, 0.5]
    """
    simulation = Simulation(
        system,
        seed=seed,
        record=record,
        decimation=decimation,
        dt=dt,
        compiled=compiled,
        chunk=chunk,
    )
    return simulation.advance(inputs, steps, progress)


def _as_diagram(system: object, dt: float | None) -> tuple[Diagram, str | None]:
    """Copy a diagram, or wrap a block in one with Inports. Also return that block's name."""
    if isinstance(system, Block):
        diagram, name = Diagram(dt), type(system).__name__
        ports = system.inputs.items()
        inports = {port: diagram.add(port, Inport(kind=p.kind or "real")) for port, p in ports}
        diagram.add(name, system, **inports)
        return diagram, name
    if not isinstance(system, Diagram):
        raise refuse("", f"only a Diagram or a block, such as RLS(), can run; got {shown(system)}.")
    if dt is not None:
        raise refuse("dt", "is for a single block. A diagram has its own: Diagram(dt=...).")
    return system.copy(), None
