"""Choosing orders and delays from the estimation data alone."""

import itertools
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from blockident.analysis.fitting import Fit, fit_linear, signals_of
from blockident.analysis.nonlinear import fit_cascade
from blockident.analysis.records import lagged, whole_rows
from blockident.analysis.residuals import whiteness
from blockident.analysis.structures import Orders, Structure
from blockident.blocks.parameters import Floats
from blockident.blocks.ports import Signals
from blockident.errors import InputError, refuse

HIGHEST_ORDER = 10
LONGEST_DELAY = 100
ROWS_PER_COLUMN = 4
ARX_ROWS, OTHER_ROWS = 20_000, 3_000  # the search reads no more of a record
MOST_REDUNDANCY = 5.0
ROUNDING = 1e-10  # of the output: a smaller residual says nothing more

PerInput = tuple[int, ...]


class ARXSearch:
    """The criterion of any ARX model up to some depth, on the same rows, from one QR."""

    def __init__(self, structure: Structure, u: Floats, y: Floats) -> None:
        self.given, self.inputs = structure.orders, u.shape[1]
        room = np.isfinite(y).sum() // ROWS_PER_COLUMN
        top = int(np.clip(room // (2 + 2 * self.inputs), 1, HIGHEST_ORDER))
        delay = int(np.clip(room // self.inputs // 2 - top, 1, LONGEST_DELAY))
        while True:  # gaps spoil a row for each lag, so look less far until most rows are whole
            self.choices = {"na": range(top + 1), "nb": range(1, top + 1), "nk": range(delay + 1)}
            most = {name: np.max(self.given.get(name, max(r))) for name, r in self.choices.items()}
            self.na, self.depth = int(most["na"]), int(most["nk"] + most["nb"])
            past_u = lagged(u, range(self.depth)).transpose(0, 2, 1).reshape(len(u), -1)
            X = np.column_stack([past_u, lagged(y, range(1, self.na + 1)), y])
            X = X[whole_rows(X)]
            if 2 * len(X) >= np.isfinite(y).sum() or top == delay == 1:
                break
            top, delay = (
                (top, delay // 2) if delay > top else (max(top // 2, 1), max(delay // 2, 1))
            )
        if len(X) < 2 * (self.inputs + 2):
            raise refuse("", f"only {len(X)} rows are usable, which is too few to choose orders.")
        X -= X.mean(axis=0) * structure.intercept
        self.R, self.rows = np.asarray(np.linalg.qr(X, mode="r")), len(X)

    def scores(self, nb: PerInput, nk: PerInput) -> list[tuple[float, int, PerInput, PerInput]]:
        """Schwarz's criterion for each na, with these input terms."""
        firsts = np.arange(self.inputs) * self.depth + nk
        columns = [np.arange(first, first + count) for first, count in zip(firsts, nb, strict=True)]
        chosen = np.concatenate([*columns, np.arange(-self.na - 1, 0)])
        last = np.asarray(np.linalg.qr(self.R[:, chosen], mode="r"))[:, -1] ** 2
        losses = np.append(np.cumsum(last[::-1])[::-1], np.zeros(len(chosen)))[sum(nb) :]
        orders = [self.given["na"]] if "na" in self.given else self.choices["na"]
        scores = self.rows * np.log(np.maximum(losses, ROUNDING**2 * last.sum() + 1e-300))
        return [(scores[na] + (na + sum(nb)) * np.log(self.rows), na, nb, nk) for na in orders]

    def options(self, name: str, now: PerInput, j: int | None) -> list[PerInput]:
        """With the order of input j varied, or that of all alike."""
        if name in self.given:
            return [tuple(np.broadcast_to(self.given[name], self.inputs).tolist())]
        return [
            tuple(n if j in (i, None) else now[i] for i in range(self.inputs))
            for n in self.choices[name]
        ]

    def best(self) -> tuple[float, int, PerInput, PerInput]:
        """First with the same terms for every input, and then input by input."""
        best = (np.inf, 0, (1,) * self.inputs, (1,) * self.inputs)
        for j in [None, *(list(range(self.inputs)) * 2 if self.inputs > 1 else [])]:
            for nb, nk in itertools.product(
                self.options("nb", best[2], j), self.options("nk", best[3], j)
            ):
                best = min(best, *self.scores(nb, nk))
        return best


def _plain(orders: PerInput) -> int | list[int]:
    return orders[0] if len(set(orders)) == 1 else list(orders)


def choose_arx(structure: Structure, u: Floats, y: Floats) -> Structure:
    _, na, nb, nk = ARXSearch(structure, u[:ARX_ROWS], y[:ARX_ROWS]).best()
    return structure.with_orders(na=na, nb=_plain(nb), nk=_plain(nk))


def choose_orders(structure: Structure, u: Floats, y: Floats) -> tuple[Structure, Fit | None]:
    """Fill in the missing orders: ARX's by a full search, and others' by steps from its delay.

    A search by steps also gives its best fit, to the head of the record.
    """
    free = [name for name in structure.order_names if name not in structure.orders]
    if not free or structure.kind == "arx":
        return choose_arx(structure, u, y) if free else structure, None
    shared: Orders = {name: n for name, n in structure.orders.items() if name in ("nb", "nk")}
    arx = choose_arx(Structure("arx", shared, structure.intercept), u, y).orders
    head = u[:OTHER_ROWS], y[:OTHER_ROWS], signals_of(u), 1.0
    firsts = []
    for n, nk in [(2, arx["nk"]), (3, np.maximum(np.subtract(arx["nk"], 1), 0).tolist())]:
        first = {"na": n, "nf": n, "nb": n, "nc": 1, "nd": 1, "nk": nk}
        firsts.append(fit_any(structure.with_orders(**{name: first[name] for name in free}), *head))
    best, tried, improved = min(firsts, key=lambda fit: fit.criterion(1)), [], True
    while improved:
        rivals = [best]
        for candidate in _neighbours(best.structure, free):
            if candidate.orders not in tried:
                tried.append(candidate.orders)
                with suppress(InputError):  # too few rows for so many parameters
                    rivals.append(fit_any(candidate, *head, near=best))
        redundancy = _redundancy(best.errors(*head[:2]))
        winner = min(rivals, key=lambda rival: rival.criterion(redundancy))
        best, improved = winner, winner is not best
    return best.structure, best


def _redundancy(errors: Floats) -> float:
    """Coloured errors repeat each other, and would otherwise vouch for needless parameters."""
    r = whiteness(errors, lags=1).correlations.sum() ** 2
    return float(min((1 + r) / max(1 - r, 1e-9), MOST_REDUNDANCY))


def fit_any(
    structure: Structure, u: Floats, y: Floats, signals: Signals, dt: float, near: Fit | None = None
) -> Fit:
    if structure.linear:
        return fit_linear(structure, u, y, signals, dt)
    return fit_cascade(structure, u, y, signals, dt, near)


def _neighbours(structure: Structure, free: list[str]) -> Iterator[Structure]:
    poles = "na" if "na" in structure.orders else "nf"
    moves = [{name: 1} for name in free] + [{"nk": 1, "nb": -1}, {poles: 1, "nb": 1}]
    for move, sign in itertools.product(moves, (1, -1)):
        orders = {name: np.add(structure.orders[name], sign * by) for name, by in move.items()}
        limits = {"nk": (0, LONGEST_DELAY), "nb": (1, HIGHEST_ORDER)}
        bounds = {name: limits.get(name, (0, HIGHEST_ORDER)) for name in orders}
        if all(
            name in free and (np.clip(n, *bounds[name]) == n).all() for name, n in orders.items()
        ):
            yield structure.with_orders(**{name: n.tolist() for name, n in orders.items()})
