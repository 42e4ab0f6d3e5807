"""The difference equation of a polynomial NARX model, which its block and its fit both run."""

from typing import NamedTuple

from blockident.numerics.kernel_types import Const, IndexMatrix, Matrix, Vector
from blockident.numerics.vectors import clip


class NARXEquation(NamedTuple):
    """The output as a weighted sum of terms, each of which is a product of some `variables`."""

    factors: IndexMatrix  # the places in `variables` of each term's factors
    weights: Const[Vector]
    offsets: Const[Vector]  # of the output, and then of each input
    limits: Const[Vector]  # of the output
    output_lags: int
    variables: Vector  # 1, the past outputs, and then the inputs, each with the newest first


def take_input(model: NARXEquation, u: Vector) -> None:
    x, first = model.variables, 1 + model.output_lags
    for i in range(len(x) - 1, first + len(u) - 1, -1):
        x[i] = x[i - len(u)]
    for j in range(len(u)):
        x[first + j] = u[j] - model.offsets[1 + j]


def next_output(model: NARXEquation) -> float:
    """Work out the output, and remember it as the newest."""
    x, y = model.variables, model.offsets[0]
    for term in range(len(model.weights)):
        product = model.weights[term]
        for factor in range(model.factors.shape[1]):
            product *= x[model.factors[term, factor]]
        y += product
    y = clip(y, model.limits[0], model.limits[1])
    for i in range(model.output_lags, 0, -1):
        x[i] = x[i - 1] if i > 1 else y - model.offsets[0]
    return y


def run_equation(model: NARXEquation, u: Matrix, y: Vector) -> None:
    for k in range(len(y)):
        take_input(model, u[k])
        y[k] = next_output(model)
