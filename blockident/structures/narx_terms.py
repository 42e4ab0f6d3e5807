"""The terms of a polynomial NARX model, in words and as the equation that runs them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.errors import refuse, shown
from blockident.numerics.narx import NARXEquation

MAX_FACTORS = 10
OUTPUT = 0  # the signals from 1 on are the inputs
_FACTOR = re.compile(r"(y|u|u[1-9]\d{0,3})\[k(?:-(\d{1,4}))?\](?:\^([1-9]))?")


class Factor(NamedTuple):
    signal: int
    lag: int


Term = tuple[Factor, ...]  # a constant has no factors


def written(term: Term, inputs: int) -> str:
    """Write a term as in y[k-1]^2*u[k-2]. Several inputs are u1, u2 and so on."""
    words = []
    for factor in dict.fromkeys(term):
        name = "y" if factor.signal == OUTPUT else f"u{factor.signal}" if inputs > 1 else "u"
        power = f"^{term.count(factor)}" * (term.count(factor) > 1)
        words.append(f"{name}[k{f'-{factor.lag}' * bool(factor.lag)}]{power}")
    return "*".join(words) or "1"


def parsed(text: str) -> Term:
    """Read what `written` gives."""
    term: list[Factor] = []
    for word in (words := text.replace(" ", "")).split("*") if text.strip() != "1" else []:
        found = _FACTOR.fullmatch(word)
        if not found or (found[1] == "y" and not int(found[2] or 0)):
            form = '"1", "u[k]", "y[k-1]^2" or "y[k-1]*u2[k-3]"'
            raise refuse("terms", f"{shown(words)} is no term. Write each like {form}.")
        signal = OUTPUT if found[1] == "y" else int(found[1][1:] or 1)
        term += [Factor(signal, int(found[2] or 0))] * int(found[3] or 1)
        if len(term) > MAX_FACTORS:
            raise refuse("terms", f"{shown(words)} has over {MAX_FACTORS} factors. Use fewer.")
    return tuple(term)


def output_lags(terms: Sequence[Term]) -> int:
    return max((lag for term in terms for signal, lag in term if signal == OUTPUT), default=0)


def input_lags(terms: Sequence[Term]) -> list[int]:
    return [lag for term in terms for signal, lag in term if signal != OUTPUT]


def new_equation(
    terms: Sequence[Term], weights: Floats, offsets: Floats, limits: Floats, newest: int = 0
) -> NARXEquation:
    """Make the equation, with every signal at its offset.

    newest: the lag of the input that was taken last when an output is worked out, 0 or 1.
    """
    na, inputs = output_lags(terms), len(offsets) - 1
    factors = np.zeros((len(terms), max(1, *map(len, terms))), np.int64)
    for row, term in zip(factors, terms, strict=True):
        row[: len(term)] = [
            lag if s == OUTPUT else na + (lag - newest) * inputs + s for s, lag in term
        ]
    variables = np.eye(1, 1 + na + inputs * (max([newest, *input_lags(terms)]) + 1 - newest))[0]
    weights, offsets, limits = (np.array(part, dtype=float) for part in (weights, offsets, limits))
    return NARXEquation(factors, weights, offsets, limits, na, variables)


def remember(equation: NARXEquation, u: Floats, y: Floats) -> None:
    """Give the equation a past, the oldest row first. Before that, the first row holds."""
    na, offsets, x = equation.output_lags, equation.offsets, equation.variables
    lags = (len(x) - 1 - na) // u.shape[1]
    x[1 : 1 + na] = y[(len(y) - 1 - np.arange(na)).clip(0)] - offsets[0]
    x[1 + na :] = (u[(len(u) - 1 - np.arange(lags)).clip(0)] - offsets[1:]).ravel()
