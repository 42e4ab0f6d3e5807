"""How the rows have excited a regression on average, which the laws that tune themselves ask."""

import math
from typing import NamedTuple

import numpy as np

from blockident.blocks.estimators.regression import Regression, has_row
from blockident.numerics.kernel_types import Matrix, Vector, Work
from blockident.numerics.ud_factor import (
    UDFactor,
    givens_update,
    is_determined,
    new_factor,
    pack,
    reset_factor,
    unpack,
    update_column_scales,
    variances_along,
)
from blockident.numerics.vectors import clear, copy, dot


class Excitation(NamedTuple):
    factor: UDFactor  # of all the rows so far
    samples: Vector  # behind that
    column: Work[Matrix]
    leverage: Work[Vector]
    row: Work[Vector]


def new_excitation(n: int) -> Excitation:
    return Excitation(new_factor(n), np.zeros(1), np.zeros((n, 1)), np.zeros(1), np.zeros(n + 1))


def start_excitation(excitation: Excitation, first: UDFactor, rows: int, spare: Matrix) -> None:
    """Start from any rows that a predictor's start-up has put into `first`, but from no prior."""
    reset_factor(excitation.factor, first.initial)
    excitation.samples[0] = first.W[0] / rows
    if first.W[0] > 0.0:
        pack(first, spare)
        unpack(spare, excitation.factor)
        excitation.factor.rows_needed[0] = first.rows_needed[0]


def note_rows(excitation: Excitation, regression: Regression, precision: Vector) -> None:
    """A row may at most double the information, or one spike would outweigh all the others."""
    factor, row = excitation.factor, excitation.row
    excitation.samples[0] += has_row(regression)
    for k in range(len(regression.rows)):
        if regression.weight[k] > 0.0:
            copy(regression.rows[k], row)
            for i in range(len(excitation.column)):
                excitation.column[i, 0] = row[i]
            variances_along(factor, excitation.column, excitation.leverage)
            update_column_scales(factor, row, 1.0)
            weight = precision[k] / max(precision[k] * excitation.leverage[0], 1.0)
            givens_update(factor, row, 1.0, weight)


def usual_square(excitation: Excitation, change: Vector) -> float:
    """Give the mean over the samples of (phi' change)^2."""
    f, total = excitation.factor, 0.0
    for i in range(f.n):
        along = dot(change[i : f.n], f.U[i, i:])
        total += f.d[i] * along * along
    return total / max(float(excitation.samples[0]), 1.0)


def direction(excitation: Excitation, j: int, scale: float, g: Vector) -> None:
    """Give g[j] of the n vectors for which the sum of g g' is scale inverse(mean of phi phi')."""
    f = excitation.factor
    clear(g)
    if is_determined(f, j):
        g[j] = math.sqrt(scale * excitation.samples[0] / f.d[j])
        for i in range(j - 1, -1, -1):
            g[i] = -dot(g[i + 1 :], f.U[i, i + 1 :]) if is_determined(f, i) else 0.0
