"""The uncertainty of a grey-box fit, and which of its parameters the data cannot tell apart."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from blockident.analysis.estimates import Uncertainty
from blockident.analysis.fitting.shooting import Shooting, Solution
from blockident.analysis.fitting.standard_errors import FEW_RESIDUALS, sandwich
from blockident.analysis.linalg import column_norms, covariance_axes
from blockident.arrays import Floats

UNSEEN = 1e-6  # of the effect that a parameter would have by itself
INVOLVED = 0.02  # of a direction of unit length
CLOSE, VAGUE = 0.99, 0.3  # a correlation, and a standard error over its estimate
MANY_PIECES = 8

FIX_ONE = "Give one of them a known value and leave it out of estimate, or measure another output."


class Assessment(NamedTuple):
    uncertainty: Uncertainty
    problem: str | None  # why some parameters are not determined

    def of_parameters(self) -> Uncertainty:
        return self.uncertainty


def assessed(problem: Shooting, found: Solution, labels: Sequence[str], is_cut: bool) -> Assessment:
    """Find how far theta may be off, once the first states have taken up what they can.

    is_cut: whether the pieces are many short ones, whose errors then count as independent.
    """
    weights, n = problem.weights(found.noise), problem.runner.count
    tables, raw = [], []
    for piece, start in zip(found.pieces, found.starts, strict=True):
        table = np.nan_to_num(problem.table(piece, start, found.theta, weights))
        states = table[:, :n][:, problem.free_states(piece)]
        states /= column_norms(states)
        raw.append(table[:, n:-1].copy())
        table[:, n:-1] -= states @ np.linalg.lstsq(states, raw[-1], rcond=UNSEEN**1.5)[0]
        tables.append(table[:, n:])
    prior, whole = np.diag(1 / problem.doubt), np.vstack(tables)
    norms = column_norms(np.vstack([*raw, prior]))
    _, sizes, turns = np.linalg.svd(np.vstack([whole[:, :-1], prior]) / norms, full_matrices=False)
    root = turns[sizes > UNSEEN] / sizes[sizes > UNSEEN, None] / norms  # of the inverse Hessian
    gradients, errors = root @ whole[:, :-1].T, whole[:, -1]
    freedom: float = len(errors) - len(root) - found.starts.size
    if is_cut and len(tables) >= MANY_PIECES:
        scores = np.array([root @ (own[:, -1] @ own[:, :-1]) for own in tables])
        middle, freedom = scores.T @ scores / (1 - 1 / len(scores)), _effective_pieces(scores)
    else:
        middle = _by_output(gradients, errors, found) * len(errors) / max(freedom, 1)
    axes = covariance_axes(middle + (root @ prior) @ (root @ prior).T) @ root if len(root) else root
    unseen = turns[sizes <= UNSEEN]
    unknown = np.linalg.norm(unseen, axis=0) > INVOLVED
    uncertainty = Uncertainty(axes * ~unknown, unknown, max(freedom, 1))
    if not unknown.any():
        return Assessment(uncertainty, None)
    with_states = np.linalg.norm(np.vstack(raw) / norms @ unseen.T, axis=0).max() > 100 * UNSEEN
    return Assessment(uncertainty, undetermined(list(compress(labels, unknown)), with_states))


def _effective_pieces(scores: Floats) -> float:
    """Count the degrees of freedom of a sum of squares, of which a few may be far the largest."""
    squares = scores**2 + 1e-300
    counts = 3 * squares.sum(axis=0) ** 2 / (squares**2 + 1e-300).sum(axis=0)
    return float(min(counts.min(initial=np.inf), len(scores) - 1))


def _by_output(gradients: Floats, errors: Floats, found: Solution) -> Floats:
    """Give the covariance of gradients @ errors, where each output's errors may be coloured."""
    is_read = np.isfinite(found.errors)
    output = np.nonzero(is_read)[1]
    parts: Any = [(gradients[:, output == i], errors[output == i]) for i in range(is_read.shape[1])]
    if len(parts) > 1 and (is_read == is_read[:, :1]).all():  # one disturbance may reach several
        G, E = (np.array(own) for own in zip(*parts, strict=True))
        turns = np.linalg.eigh(E @ E.T)[1].T
        parts = zip(np.tensordot(turns, G, 1), turns @ E, strict=True)
    middle = np.zeros((len(gradients),) * 2)
    for G, e in parts:
        left, sizes, right = np.linalg.svd(G, full_matrices=False)
        mix, basis = (left * sizes)[:, sizes > UNSEEN], right[sizes > UNSEEN]
        if len(basis) and len(e) >= len(basis) + FEW_RESIDUALS and e.any():
            middle += mix @ sandwich(basis, e) @ mix.T
        else:
            middle += mix @ mix.T * np.mean(e**2)
    return middle


def in_words(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def undetermined(names: Sequence[str], with_states: bool = False) -> str:
    if with_states:
        problem = f"The data cannot tell {in_words(names)} apart from the first state."
        return f"{problem} If that is known, name it in known_initial. Or else leave one out."
    if not names[1:]:
        problem = f"The data do not show {names[0]}, which has no effect in these rows."
        return f"{problem} Excite the plant so that it has, or leave it out of estimate."
    problem = f"The data cannot tell {in_words(names)} apart, as one makes up for another."
    return f"{problem} {FIX_ONE}"


def hardly_told_apart(labels: Sequence[str], theta: Floats, axes: Floats) -> list[str]:
    """Remark on the parameters that are vague only because their errors go together."""
    stderr = np.linalg.norm(axes, axis=0)
    unit = axes / column_norms(axes)
    is_close = (abs(unit.T @ unit) > CLOSE).sum(axis=0) > 1
    names = list(compress(labels, is_close & (stderr > VAGUE * abs(theta))))
    return [f"The data can hardly tell {in_words(names)} apart. {FIX_ONE}"] if names[1:] else []
