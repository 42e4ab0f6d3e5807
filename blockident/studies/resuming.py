"""Keeping a study's finished runs in a file as it goes, and taking them up again."""

import os
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from blockident.compiler.fingerprints import fingerprint, is_own, is_plain, references
from blockident.data.files import PathLike, as_path
from blockident.data.writing import Destination
from blockident.engine.checkpoints import first_difference
from blockident.errors import InputError, refuse
from blockident.studies.case import Case
from blockident.studies.jobs import Batch, Job, run_batch
from blockident.studies.run_table import Key
from blockident.studies.study import Study

SECONDS_BETWEEN = 5.0  # two saves, at the least
SHARE_OF_TIME = 0.05  # that saving may take
ROUNDING = 1e-6  # another processor's maths library may differ in the last digits


def digest_of(function: Any, seen: tuple[Any, ...] = ()) -> str:
    """A digest of a measure's code, the user's functions that it calls and its constants."""
    if not is_plain(function) or function in seen or is_own(function):
        return ""
    named = [*references(function).values(), *(function.__defaults__ or ())]
    plain = (value for value in named if isinstance(value, int | float | str | np.ndarray))
    called = (digest_of(value, (*seen, function)) for value in named)
    return fingerprint((function.__code__, *plain, *called))


CAUSES = "a log, a block of your own or the release may have changed"


class StudyCheckpoint:
    """The file in which a running study keeps its finished runs."""

    def __init__(self, path: PathLike, study: Study, jobs: Sequence[Job]) -> None:
        """Copy the runs that the file holds into the study, if the file exists."""
        Destination(path, [".npz"], study.protected_files)  # refused now, and not after the work
        self._path, self._study = path, study
        if os.path.exists(as_path(path)):
            self._resume(Study.load(path), jobs)
        self._saved, self._due = study.finished, time.monotonic() + SECONDS_BETWEEN

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        began, finished = time.monotonic(), self._study.finished
        if finished > self._saved:
            self._study.save(self._path)
        spent = time.monotonic() - began
        self._saved, self._due = finished, began + max(SECONDS_BETWEEN, spent / SHARE_OF_TIME)

    def _resume(self, saved: Study, jobs: Sequence[Job]) -> None:
        if differing := first_difference(_identity(saved), _identity(self._study)):
            raise self._another_study(differing)
        if saved.runs > self._study.runs:
            raise refuse(str(self._path), f"it has {saved.runs:,} runs. Ask for at least as many.")
        for case, job in zip(saved.cases, jobs, strict=True):
            if runs := case.run_table.succeeded:
                outdated = self._check_one_run(case, job, runs[0])
                for rows in (own.run_table.rows for own in saved.cases):
                    for key in outdated & rows.keys():
                        rows[key][:] = np.nan
                break
        for case, earlier in zip(self._study.cases, saved.cases, strict=True):
            case.run_table.merge(earlier.run_table, 0)

    def _check_one_run(self, case: Case, job: Job, run: int) -> set[Key]:
        """Repeat a saved run, as no digest shows a change in a log or in a user's block.

        An estimator may have gained an output since the file was saved. The last value of that
        output stays NaN in the saved runs, so it is not compared now or at a later resume.

        An earlier release worked standard errors out in another way. If they alone differ, it
        returns their keys, so that the two kinds are never mixed.
        """
        saved = {key: rows[run] for key, rows in case.run_table.rows.items()}
        again = run_batch(Batch(job, self._study.seeds[run : run + 1])).rows
        for name, estimator in job.estimators.items():
            for key in (Key("final", f"{name}.{port}") for port in estimator.outputs):
                if key in again and np.isnan(saved.get(key, np.nan)).all():
                    saved[key] = again[key][0]
        for key in again.keys() ^ saved.keys():
            raise self._another_study(f"what it keeps of {key.name}")
        of_stderr = {key for key in again if key.name in {f"{n}.stderr" for n in job.estimators}}
        differing = set()
        for key, [new] in again.items():
            old = saved[key]
            if old.shape != new.shape or not np.allclose(old, new, ROUNDING, 0, equal_nan=True):
                if key not in of_stderr:
                    raise self._another_study(f"what a run gives for {key.name} ({CAUSES})")
                differing.add(key)
        return of_stderr if any(not np.isnan(saved[key]).all() for key in differing) else set()

    def _another_study(self, difference: str) -> InputError:
        problem = f"it holds another study, which differs in {difference}."
        return refuse(str(self._path), f"{problem} Ask for the same study, or name a new file.")


def _identity(study: Study) -> dict[str, object]:
    """Return everything in which two studies must agree for one to continue the other."""
    return {
        **study.digests,
        "the seed": study.seeds.start,
        "the steps": study.steps,
        "the sweep": study.settings,
        "the decimation": study.decimation,
    }
