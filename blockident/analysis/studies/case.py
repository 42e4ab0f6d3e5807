"""The runs at one setting of the sweeps, and their statistics."""

from dataclasses import dataclass

import numpy as np

from blockident.analysis.studies.design import Settings, described
from blockident.analysis.studies.ledger import Key, Ledger
from blockident.blocks.parameters import Floats
from blockident.engine.names import Names
from blockident.errors import Fault, UnknownName

LEVEL = 0.95  # of the intervals whose coverage is counted


@dataclass(frozen=True)
class Case:
    settings: Settings
    names: Names
    origins: dict[str, list[str]]  # of each estimator's truth
    ledger: Ledger

    def final(self, name: object) -> Floats:
        if (measured := Key("measured", str(name))) in self.ledger.rows:
            return self.ledger.rows[measured]
        return self._kept(Key("final", self.names[name]), "is large. Name it in record=.")

    def course(self, name: object) -> Floats:
        own = self.names[name]
        return self._kept(
            Key("course", own), f"was not recorded. Ask for it with record=[{own!r}]."
        )

    def error(self, estimator: str) -> Floats:
        problem = "its true parameters are not known. Give them with truth=."
        return self._kept(Key("error", estimator), problem)

    def _kept(self, key: Key, if_absent: str) -> Floats:
        if key not in self.ledger.rows:
            raise UnknownName(Fault(key.name, if_absent))
        return self.ledger.rows[key]

    def title(self, subject: str) -> str:
        return ", ".join(filter(None, [subject, described(self.settings)]))

    def statistics(self, estimator: str) -> dict[str, Floats]:
        """Of each parameter's last estimate, over the runs that came to an end."""
        from scipy.special import stdtrit  # slow to load

        rows, runs = self.ledger.rows, self.ledger.succeeded
        theta = rows[Key("final", f"{estimator}.parameters")][runs]
        truth = rows[Key("truth", estimator)][runs]
        miss = np.where(np.isnan(truth), np.nan, theta - truth)
        # About a truth that moves, only the misses have a spread that means anything.
        scatter = np.where(np.isnan(truth), theta, miss)
        stderr = np.full_like(theta, np.nan)
        if (key := Key("final", f"{estimator}.stderr")) in rows:
            stderr = rows[key][runs]
        freedom = rows[Key("freedom", estimator)][runs, None]
        reach = stdtrit(freedom.clip(1e-3), (1 + LEVEL) / 2) * stderr
        covered = np.where(np.isnan(miss + stderr), np.nan, abs(miss) <= reach)
        return {
            "truth": _mean(truth),
            "mean": _mean(theta),
            "bias": _mean(miss),
            "spread": np.sqrt(_mean((scatter - _mean(scatter)) ** 2, lost=1)),
            "rms_error": np.sqrt(_mean(miss**2)),
            "stderr": np.sqrt(_mean(stderr**2)),
            "coverage": _mean(covered),
        }


def _mean(rows: Floats, lost: int = 0) -> Floats:
    """Exact for a constant, and NaN where there are too few rows."""
    if len(rows) <= lost:
        return np.full(rows.shape[1], np.nan)
    constant = (rows == rows[0]).all(axis=0) & (lost == 0)
    return np.asarray(np.where(constant, rows[0], rows.sum(axis=0) / (len(rows) - lost)))
