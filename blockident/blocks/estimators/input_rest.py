"""Noticing that the inputs of a prediction-error estimator are at rest. The rule is our own.

The gradient is filtered with the estimate, so the estimate's own jitter looks like excitation, and
under forgetting a long rest would teach it nonsense. Only the inputs can tell the two apart.

Nor can a memory identify the plant if it is shorter than the plant's lag, or holds no move of an
input. It may still predict best, as it follows any slow error, so a bank must not be led by it.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.blocks.estimators.regression import Regression
from blockident.blocks.estimators.rpem_predictor import PredictorState
from blockident.numerics.kernel_types import Const, Counts, Indices, Matrices, Vector
from blockident.numerics.vectors import clear, dot
from blockident.structures.polynomial import Coefficient

REST_MEMORIES = 2.0  # of the forgetting: how long a movement may take to die away
LAG_MEMORIES = 2.0  # times the plant's lag: the shortest memory that can identify it
SLIGHT = 0.05  # of the largest move. More counts even where the estimate has no gain yet


class InputWatch(NamedTuple):
    memory: float  # of the forgetting, in samples
    columns: Indices  # where each input's newest lag lies in x
    # For each output and input, 1 at the entries of x that its B, and its A or F, multiply.
    numerator: Const[Matrices]
    denominator: Const[Matrices]
    lags: Const[Vector]  # of each entry of x
    has_intercept: bool  # without one, a steady level still shows the gain
    last_level: Vector  # of each input, when it last moved
    largest_move: Vector
    noise: Vector  # the recent mean square of each output's errors
    rest_length: Counts  # samples since any input moved


def new_input_watch(plant: list[Coefficient], outputs: int, memory: float) -> InputWatch:
    def entries(letter: str, source: int | None) -> list[bool]:
        return [(c.letter, c.source) == (letter, source) for c in plant]

    inputs = list(dict.fromkeys(c.source for c in plant if c.letter == "b"))
    shape = outputs, len(inputs), len(plant)
    B = [[entries("b", j) for j in inputs]] * outputs
    poles = [[np.add(entries("a", i), entries("f", j)) for j in inputs] for i in range(outputs)]
    return InputWatch(
        memory=memory,
        columns=np.array([own.index(True) for own in B[0]], np.int64),
        numerator=np.reshape(B, shape).astype(float),
        denominator=np.reshape(poles, shape).astype(float),
        lags=np.array([c.lag for c in plant], float),
        has_intercept=any(c.letter == "intercept" for c in plant),
        last_level=np.full(len(inputs), np.nan),
        largest_move=np.zeros(len(inputs)),
        noise=np.zeros(outputs),
        rest_length=np.zeros(1, dtype=int),
    )


def watch_inputs(
    watch: InputWatch, predictor: PredictorState, error: Vector, inputs_at_rest: Counts
) -> None:
    """An input has moved once that could show in an output, above the noise."""
    if watch.memory == math.inf:
        inputs_at_rest[0] = False
        return
    for i in range(len(error)):
        if not math.isnan(error[i]):
            watch.noise[i] += (error[i] * error[i] - watch.noise[i]) / watch.memory
    watch.rest_length[0] += 1
    for j in range(len(watch.columns)):
        u, largest = predictor.x[0, watch.columns[j]], watch.largest_move[j]
        move = abs(u - watch.last_level[j])
        if math.isnan(watch.last_level[j]):
            watch.last_level[j] = u
        elif move > SLIGHT * largest or _would_show(watch, predictor, j, move):
            watch.last_level[j], watch.largest_move[j] = u, max(largest, move)
            watch.rest_length[0] = 0
    inputs_at_rest[0] = watch.rest_length[0] > REST_MEMORIES * watch.memory


def limit_memory(watch: InputWatch, predictor: PredictorState, shortest_memory: Vector) -> None:
    shortest_memory[0] = watch.rest_length[0] if watch.has_intercept else 0.0
    for i in range(len(watch.noise)):
        for j in range(len(watch.columns)):
            value, moment = 1.0, 0.0
            for n in range(len(watch.lags)):
                coefficient = watch.denominator[i, j, n] * predictor.plant[i, n]
                value, moment = value + coefficient, moment - watch.lags[n] * coefficient
            if value > 0.0:  # then moment / value is the sum of the time constants
                shortest_memory[0] = max(shortest_memory[0], LAG_MEMORIES * moment / value)


def skip_rests(regression: Regression, inputs_at_rest: Const[Counts]) -> None:
    """A window has no floor, so it takes no rows that would push the inputs' last move out."""
    if inputs_at_rest[0]:
        clear(regression.weight)


def _would_show(watch: InputWatch, p: PredictorState, j: int, move: float) -> bool:
    for i in range(len(watch.noise)):
        B = 0.0
        for n in range(p.plant.shape[1]):
            B += watch.numerator[i, j, n] * abs(p.plant[i, n])
        denominator = min(abs(1.0 + dot(watch.denominator[i, j], p.plant[i])), 1.0)
        if move * B > denominator * math.sqrt(watch.noise[i]):
            return True
    return False
