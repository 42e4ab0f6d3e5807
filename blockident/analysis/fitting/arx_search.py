"""The search for the orders and delays of an ARX model, by BIC."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from blockident.analysis.feedback import in_feedback
from blockident.analysis.linalg import least_squares, nested_losses
from blockident.analysis.records import after_rest, most_excited_window
from blockident.arrays import Floats
from blockident.errors import refuse
from blockident.structures.given_orders import plain
from blockident.structures.lags import bridged, complete_rows, held_back, interpolate_gaps, lagged

HIGHEST_ORDER = 10
MAX_DELAY = 100
ROWS_PER_COLUMN, ROWS_PER_PARAMETER = 4, 5  # of the whole table, and of the largest model
MAX_ROWS = 20_000  # the search reads no more of a record
STABILITY_WORTH = 0.25  # of the residual variance: what a stable model may lose, and still win
MAX_CANDIDATES, MAX_SIMULATED = 5_000, 100
ROUNDING = 1e-10  # of the output: a smaller residual says nothing more

PerInput = tuple[int, ...]


def bic(variance: Any, rows: int, parameters: Any) -> Any:
    """Return Schwarz's Bayesian information criterion, up to a constant. Lower is better."""
    return rows * np.log(variance) + parameters * np.log(rows)


class ScoredOrders(NamedTuple):
    bic: float
    na: int
    nb: PerInput
    nk: PerInput


class ARXSearch:
    """The BIC of any ARX model up to some depth, on the same rows, from one QR.

    soonest, top: the least delay, and the highest order if the rows are not to decide it.
    """

    def __init__(
        self,
        given: dict[str, Any],
        intercept: bool,
        u: Floats,
        y: Floats,
        at_rest: bool,
        soonest: int = 0,
        top: int = 0,
    ) -> None:
        self.given = given
        self.inputs = u.shape[1]
        room = np.isfinite(y).sum() // ROWS_PER_COLUMN
        top = top or int(np.clip(room // (2 + 2 * self.inputs), 1, HIGHEST_ORDER))
        delay = int(np.clip(room // self.inputs // 2 - top, 1, MAX_DELAY))
        self.choices = {
            "na": range(top + 1),
            "nb": range(1, top + 1),
            "nk": range(soonest, delay + 1),
        }
        most = {name: np.max(self.given.get(name, max(r))) for name, r in self.choices.items()}
        self.na = int(most["na"])
        self.lags = range(np.min(self.given.get("nk", 0)), most["nk"] + most["nb"])
        self.X = self._table(*after_rest(u, y, max(self.lags.stop, self.na) * at_rest))
        self.X -= self.X.mean(axis=0) * intercept
        self.R = np.asarray(np.linalg.qr(self.X, mode="r"))
        self.rows = len(self.X)

    def _table(self, u: Floats, y: Floats) -> Floats:
        """Return the complete rows of every lag of each input, the past outputs and the output."""
        past_u = lagged(u, self.lags).transpose(0, 2, 1).reshape(len(u), -1)
        X = np.column_stack([past_u, lagged(y, range(1, self.na + 1)), y])
        X = X[complete_rows(X)]
        if len(X) < 2 * (self.inputs + 2):
            raise refuse("", f"only {len(X)} rows are usable, which is too few to choose orders.")
        return np.asarray(X)

    def columns(self, nb: PerInput, nk: PerInput) -> NDArray[np.intp]:
        """Return the columns of these input terms, then all past outputs, then the output."""
        firsts = np.arange(self.inputs) * len(self.lags) + nk - self.lags.start
        columns = [np.arange(first, first + count) for first, count in zip(firsts, nb, strict=True)]
        return np.concatenate([*columns, np.arange(-self.na - 1, 0)])

    def simulation_error(self, model: ScoredOrders) -> float:
        """Return the norm of the simulation error, which is infinite for an unstable model."""
        _, na, nb, nk = model
        terms = self.columns(nb, nk)[: sum(nb) + na]
        theta = least_squares(self.R[:, terms], self.R[:, -1])
        A = [1, *-theta[sum(nb) :]]
        if (abs(np.roots(A)) >= 1).any():
            return np.inf
        return float(np.linalg.norm(lfilter([1], A, self.X[:, -1] - self.X[:, terms] @ theta)))

    def scores(self, nb: PerInput, nk: PerInput) -> list[ScoredOrders]:
        """Return the BIC for each na, with these input terms."""
        X = self.R[:, self.columns(nb, nk)]
        every = nested_losses(X)
        losses = np.append(every, np.zeros(X.shape[1]))[sum(nb) :]
        orders = [self.given["na"]] if "na" in self.given else self.choices["na"]
        losses = np.maximum(losses, ROUNDING**2 * every[0] + 1e-300)
        scores = bic(losses, self.rows, np.arange(len(losses)) + sum(nb))
        return [ScoredOrders(scores[na], na, nb, nk) for na in orders]

    def options(self, name: str, now: PerInput, j: int | None) -> list[PerInput]:
        """List the orders to try, with that of input j varied, or those of all inputs alike."""
        if name in self.given:
            return [tuple(np.broadcast_to(self.given[name], self.inputs).tolist())]
        return [
            tuple(n if j in (i, None) else now[i] for i in range(self.inputs))
            for n in self.choices[name]
        ]

    def best(self, alike: bool) -> ScoredOrders:
        """Search first with the same terms for every input and then, unless `alike`, one by one."""
        ones = (1,) * self.inputs
        best = ScoredOrders(np.inf, 0, ones, ones)
        seen: set[ScoredOrders] = set()
        in_turn = list(range(self.inputs)) if self.inputs > 1 and not alike else []
        for j in [None, *in_turn, *in_turn]:
            terms = self.options("nb", best.nb, j), self.options("nk", best.nk, j)
            for nb, nk in itertools.product(*terms):
                scores = self.scores(nb, nk)
                seen.update(scores)
                best = min(best, *scores)
        return best if np.isfinite(self.simulation_error(best)) else self._best_stable(best, seen)

    def _best_stable(self, best: ScoredOrders, seen: set[ScoredOrders]) -> ScoredOrders:
        """Return the stable model that simulates best, among those with nearly the lowest BIC.

        One-step errors hardly tell a slow pole from an unstable one, but a simulation does.
        """
        limit = best.bic + STABILITY_WORTH * self.rows
        close = sorted(other for other in seen if other.bic <= limit)
        errors = ((self.simulation_error(other), other) for other in close[:MAX_CANDIDATES])
        stable = ((error, other) for error, other in errors if np.isfinite(error))
        return min(itertools.islice(stable, MAX_SIMULATED), default=(np.inf, best))[1]


def in_range(name: str, orders: NDArray[np.intp]) -> bool:
    """Tell whether a search may try these values of an order."""
    highest = MAX_DELAY if name == "nk" else HIGHEST_ORDER
    return bool((1 if name == "nb" else 0) <= orders.min() and orders.max() <= highest)


def searchable(u: Floats) -> Floats:
    """Interpolate the gaps if they would spoil most rows. Each spoils a row for every lag."""
    many = np.isnan(u).sum() * MAX_DELAY > len(u)
    return np.apply_along_axis(interpolate_gaps, 0, u) if many else u


def search_arx(
    given: dict[str, Any], intercept: bool, u: Floats, y: Floats, at_rest: bool = False
) -> dict[str, Any]:
    """Return the best na, nb and nk, keeping those that are given."""
    part = slice(MAX_ROWS) if at_rest else most_excited_window(u, MAX_ROWS)
    u, y = u[part], y[part]
    # Under feedback u[k] carries the noise of y[k], and a direct term would model the controller.
    soonest = int("nk" not in given and in_feedback(u, y))
    y = interpolate_gaps(y) if np.isnan(y).sum() * HIGHEST_ORDER > len(y) else y
    _, na, nb, nk = ARXSearch(given, intercept, searchable(u), y, at_rest, soonest).best(
        alike=False
    )
    return {"na": na, "nb": plain(nb), "nk": plain(nk)}


def search_arx_after(
    nk: tuple[int, ...], intercept: bool, u: Floats, y: Floats, at_rest: bool
) -> dict[str, Any]:
    """Search behind known delays, with as many terms for every input, which follows noise less."""
    late, inputs = np.column_stack(list(map(held_back, bridged(u).T, nk))), u.shape[1]
    top = int(
        np.clip(np.isfinite(y).sum() // (ROWS_PER_PARAMETER * (inputs + 1)), 1, HIGHEST_ORDER)
    )
    search = ARXSearch({"nk": 0}, intercept, late, y, at_rest, top=top)
    _, na, (count, *_), _ = search.best(alike=True)
    # The first terms go if they do not earn their place, which lengthens the delay.
    trimmed = (search.scores((count - k,) * inputs, (k,) * inputs)[na] for k in range(count))
    _, _, nb, further = min(trimmed)
    return {"na": na, "nb": plain(nb), "nk": plain(np.add(nk, further))}
