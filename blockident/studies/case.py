"""The runs at one setting of the sweeps, and their statistics."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blockident.arrays import Floats
from blockident.data.tables import NamedArrays
from blockident.engine.names import Names
from blockident.engine.result import not_recorded
from blockident.errors import Fault, UnknownName
from blockident.studies.run_table import Key, RunTable
from blockident.studies.sweeps import SweepPoint, describe_settings

LEVEL = 0.95  # of the intervals whose coverage is counted
ROUNDING = 1e-12  # without noise, intervals are narrower than the arithmetic is exact
MAX_MEASURES = 1000  # entries of one measured array that get a row in the table
KIND_IN_FILE = {"trajectory": "course", "dof": "freedom"}  # where files spell a kind otherwise


@dataclass(frozen=True)
class Case:
    """The runs at one setting of the sweeps."""

    settings: SweepPoint
    names: Names
    truth_sources: dict[str, list[str]]  # where each estimator's true parameters came from
    run_table: RunTable

    def final(self, name: object) -> Floats:
        """The last value of a signal, or the value of a measure, in each run."""
        if (measured := Key("measured", str(name))) in self.run_table.rows:
            return self.run_table.rows[measured]
        return self._kept(Key("final", self.names[name]), "is large. Name it in record=.")

    def trajectory(self, name: object) -> Floats:
        """A recorded signal against time, in each run."""
        key = Key("trajectory", self.names[name])
        if key not in self.run_table.rows:
            raise not_recorded(key.name)
        return self.run_table.rows[key]

    def error(self, estimator: str) -> Floats:
        """An estimator's relative error against time, in each run."""
        problem = "its true parameters are not known. Give them with truth=."
        return self._kept(Key("error", estimator), problem)

    def _kept(self, key: Key, if_absent: str) -> Floats:
        if key not in self.run_table.rows:
            raise UnknownName(Fault(key.name, if_absent))
        return self.run_table.rows[key]

    def measures(self) -> Iterator[tuple[str, Floats]]:
        """Yield a label and a column for each number measured, over the runs that succeeded."""
        runs = self.run_table.succeeded
        for (kind, name), rows in self.run_table.rows.items():
            if kind == "measured":
                columns = rows.reshape(len(rows), -1)[runs]
                for i in range(min(columns.shape[1], MAX_MEASURES)):
                    yield f"{name}[{i}]" if rows.ndim > 1 else name, columns[:, [i]]

    def title(self, subject: str) -> str:
        return ", ".join(filter(None, [subject, describe_settings(self.settings)]))

    def statistics(self, estimator: str) -> dict[str, Floats]:
        """The statistics of each parameter's last estimate, over the runs that did not diverge."""
        from blockident.analysis.estimates import half_width  # scipy is slow to load

        rows, runs = self.run_table.rows, self.run_table.succeeded
        theta = rows[Key("final", f"{estimator}.parameters")][runs]
        truth = rows[Key("truth", estimator)][runs]
        miss = np.where(np.isnan(truth), np.nan, theta - truth)
        # About a truth that moves, only the misses have a spread that means anything.
        scatter = np.where(np.isnan(truth), theta, miss)
        key = Key("final", f"{estimator}.stderr")
        stderr = rows[key][runs] if key in rows else np.full_like(theta, np.nan)
        reach = half_width(stderr, rows[Key("dof", estimator)][runs, None], LEVEL)
        covered = abs(miss) <= reach + ROUNDING * np.linalg.norm(theta, axis=1, keepdims=True)
        # A parameter that was never estimated has no interval to count.
        covered = np.where(np.isfinite(miss + stderr), covered, np.nan)
        is_stated = ~np.isnan(stderr)
        return {
            "truth": mean_of(truth),
            "mean": mean_of(theta),
            "bias": mean_of(miss),
            "spread": spread_of(scatter),
            "rms_error": np.sqrt(mean_of(miss**2)),
            "stderr": np.sqrt(_mean_where(stderr**2, is_stated)),
            "coverage": _mean_where(covered, is_stated),
        }

    def to_json(self) -> dict[str, Any]:
        """Return everything but the arrays, as a study's file holds it."""
        return {
            "settings": self.settings,
            "origins": self.truth_sources,
            "keys": [(KIND_IN_FILE.get(kind, kind), name) for kind, name in self.run_table.rows],
            "failures": list(self.run_table.failures.items()),
            **self.names.to_json(),
        }

    def arrays(self) -> Iterator[tuple[str, NDArray[Any]]]:
        """The arrays by their names in a study's file, which puts the case's number in front."""
        yield "done", self.run_table.done
        for (kind, name), rows in self.run_table.rows.items():
            yield f"{KIND_IN_FILE.get(kind, kind)} {name}", rows

    @staticmethod
    def restore(values: dict[str, Any], arrays: NamedArrays, number: int) -> "Case":
        """Rebuild the case of this number from what `to_json` and `arrays` gave."""
        kinds: dict[str, Any] = {spelling: kind for kind, spelling in KIND_IN_FILE.items()}
        table = RunTable(0, {})
        table.done, table.failures = arrays[f"{number} done"], dict(values["failures"])
        for kind, name in values["keys"]:
            table.rows[Key(kinds.get(kind, kind), name)] = arrays[f"{number} {kind} {name}"]
        return Case(values["settings"], Names.from_json(values), values["origins"], table)


def mean_of(rows: Floats) -> Floats:
    """The mean of each column. It is exact for a constant, and NaN if there are no rows."""
    if not len(rows):
        return np.full(rows.shape[1], np.nan)
    with np.errstate(all="ignore"):
        return np.asarray(np.where((rows == rows[0]).all(axis=0), rows[0], rows.mean(axis=0)))


def _mean_where(rows: Floats, counts: NDArray[np.bool_]) -> Floats:
    """The mean of the entries that count, in each column."""
    return np.array([mean_of(rows[kept, j : j + 1])[0] for j, kept in enumerate(counts.T)])


def spread_of(rows: Floats) -> Floats:
    """The sample standard deviation of each column, or NaN with fewer than two rows."""
    if len(rows) < 2:
        return np.full(rows.shape[1], np.nan)
    with np.errstate(all="ignore"):
        return np.asarray(rows.std(axis=0, ddof=1))
