"""The search of a grey-box fit: whole simulations or, where those fall short, pieces."""

from collections.abc import Iterator

import numpy as np

from blockident.analysis.estimates import half_width
from blockident.analysis.fitting.equation_runs import Piece, divided
from blockident.analysis.fitting.identifiability import MANY_PIECES, assessed
from blockident.analysis.fitting.shooting import Shooting, Solution
from blockident.analysis.records import most_excited_window
from blockident.arrays import Floats
from blockident.errors import refuse

SEARCH_STATES, FINAL_STATES = 100, 400  # the most first states, of all the pieces together
READINGS_PER_STATE, GROWTH = 3, 4  # of the shortest pieces, and from one length to the next
LASTING = 0.3  # of a change in the first state, at the end of the record
STRAYING = 3.0  # times the errors over short pieces
WEAK = 30.0  # times a parameter's size: the deviation of its prior
EXACT = 1e-5  # of an output's deviation


def best_solution(problem: Shooting, whole: list[Piece], u: Floats) -> tuple[Solution, int | None]:
    """Return the best solution, and the length of its pieces if the record had to be cut."""
    direct = problem.started(whole, problem.guess)
    failure, fits = problem.runner.failure, []
    problem.limit_steps(whole)
    if direct:
        fits.append(problem.solved(direct, problem.doubt))
        if are_white(fits[0].errors) or (fits[0].noise < EXACT * problem.spread).all():
            return fits[0], None
    shorter = dict(_in_growing_pieces(problem, whole, u))
    if shorter and (last := problem.started(whole, shorter[max(shorter)].theta)):
        fits.append(problem.solved(last, problem.doubt))
    best = min(fits, key=lambda found: found.loss, default=None)
    if best and not _strays(problem, best, list(shorter.values())):
        return best, None
    if not shorter:
        raise refuse("model", f"it cannot be simulated from its first values: {failure}")
    length = min(shorter, key=lambda length: _vagueness(problem, shorter[length]))
    begun = problem.started(_cut(problem, whole, u, length, FINAL_STATES), shorter[length].theta)
    return problem.solved(begun or shorter[length], problem.doubt), length


def _cut(problem: Shooting, whole: list[Piece], u: Floats, length: int, states: int) -> list[Piece]:
    """Cut the record into pieces. Of too many, take a run of them in which the signals move."""
    most = max(states // problem.runner.count, MANY_PIECES)
    pieces = [own for own in divided(whole, length) if np.isfinite(problem.y[own.rows]).any()]
    window = most_excited_window(np.hstack([u, problem.y]), most * length)
    earlier = sum(piece.start < window.start for piece in pieces)
    return pieces[max(min(earlier, len(pieces) - most), 0) :][:most]


def _in_growing_pieces(
    problem: Shooting, whole: list[Piece], u: Floats
) -> Iterator[tuple[int, Solution]]:
    """Fit to ever longer pieces. A weak prior holds what short ones do not show."""
    spacing = len(u) / np.isfinite(problem.y).any(axis=1).sum()
    length, theta = round(READINGS_PER_STATE * (problem.runner.count + 1) * spacing), problem.guess
    while problem.runner.count and 2 * length <= max(piece.stop - piece.start for piece in whole):
        begun = problem.started(_cut(problem, whole, u, length, SEARCH_STATES), theta)
        if begun and np.isfinite(begun.noise).all():
            sizes = np.where(problem.guess != 0, problem.sizes(theta), np.inf)
            doubt = np.minimum(problem.doubt, WEAK * sizes)
            yield length, (found := problem.solved(begun, doubt))
            theta = found.theta
        length *= GROWTH


def are_white(errors: Floats) -> bool:
    """Tell whether errors are down to the sensors' noise, so that no fit could do better."""
    series = (own[np.isfinite(own)] for own in errors.T)
    return all(e[1:] @ e[:-1] <= 3 * (e @ e) / np.sqrt(len(e) or 1) for e in series)


def _strays(problem: Shooting, best: Solution, shorter: list[Solution]) -> bool:
    """Tell whether a model never forgets an error, and the errors of its simulation add up."""
    if not any((best.noise > STRAYING * own.noise).any() for own in shorter):
        return False
    longest = np.argmax([piece.stop - piece.start for piece in best.pieces])
    runner, n = problem.runner, problem.runner.count
    runner.run(best.pieces[longest], best.starts[longest], best.theta)
    transition = np.nan_to_num(runner.points[1 : n + 1, :n]).clip(-1e100, 1e100)
    return bool(abs(np.linalg.eigvals(transition)).max() > LASTING)


def _vagueness(problem: Shooting, found: Solution) -> tuple[int, float]:
    """Rank a solution by its undetermined parameters, and then by the widths of its intervals."""
    uncertainty = assessed(problem, found, [""] * len(found.theta), True).uncertainty
    widths = half_width(
        uncertainty.stderr[~uncertainty.unknown], uncertainty.degrees_of_freedom, 0.95
    )
    is_few = len(found.pieces) < MANY_PIECES
    return int(uncertainty.unknown.sum()) + is_few, float(np.log(widths + 1e-300).sum())
