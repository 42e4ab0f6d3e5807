"""The published examples, and their data made without blockident."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.signal import lfilter


class CARARMA(NamedTuple):
    A1: list
    B1: list
    C: list
    D: list

    @property
    def theta(self):
        return np.concatenate([np.ravel(self.A1), np.ravel(self.B1), self.C[1:], self.D[1:]])

    @property
    def orders(self):
        return {"na": 1, "nb": 1, "nc": len(self.C) - 1, "nd": len(self.D) - 1}

    @property
    def plant(self):
        return slice(np.size(self.A1) + np.size(self.B1))

    def data(self, seed, sigma=0.1, steps=3000):
        u, v = np.random.default_rng(seed).normal(size=(2, steps, len(self.A1)))
        drive = lfilter(self.C, self.D, sigma * v, axis=0)
        drive[1:] += u[:-1] @ np.transpose(self.B1)
        poles, modes = np.linalg.eig(-np.array(self.A1))
        modal = np.linalg.solve(modes, drive.T)
        y = modes @ [lfilter([1], [1, -pole], x) for pole, x in zip(poles, modal, strict=True)]
        return {"u": u, "y": y.real.T}


# The MIESG paper's two examples in this package's letters, and one with a noise model to find.
EXAMPLE_1 = CARARMA(
    [[0.34, 0.21], [-0.47, 0.19]], [[2.43, -0.59], [-2.52, 0.27]], [1, 0.07, 0.12], [1, 0.18, 0.10]
)
EXAMPLE_2 = CARARMA(
    [[-0.30, 0.45, 0.28], [-0.40, 0.20, 0.50], [0.25, 0.30, 0.50]],
    [[1.35, -0.70, 0.90], [-2.25, 1.10, 0.10], [0.30, 0.10, 0.30]],
    [1, -0.10],
    [1, 0.25],
)
EXAMPLE_3 = EXAMPLE_1._replace(C=[1, 0.6, 0.3], D=[1, -0.9, 0.4])


class Hammerstein(NamedTuple):
    A: tuple = (1, -1.5, 0.9)
    b: tuple = ((2.6, -0.75), (1.8, 1.8))  # a row for each input
    C: tuple = (1, 0.34, -0.30)
    gamma: tuple = ((0.09, 0.11), (0.24, 0.40))

    @property
    def theta(self):
        gamma = np.array(self.gamma)
        largest = np.take_along_axis(gamma, abs(gamma).argmax(axis=1)[:, None], axis=1)
        norms = np.sign(largest) * np.linalg.norm(gamma, axis=1, keepdims=True)
        return np.concatenate([self.A[1:], *(self.b * norms), self.C[1:], *(gamma / norms)])

    @property
    def orders(self):
        na, nc = len(self.A) - 1, len(self.C) - 1
        return {"na": na, "nb": len(self.b[0]), "nc": nc, "degree": len(self.gamma[0])}

    def data(self, seed, sigma=0.1, steps=3000):
        v, *us = np.random.default_rng(seed).normal(size=(1 + len(self.b), steps))
        y = lfilter(self.C, self.A, sigma * v)
        for u, b, gamma in zip(us, self.b, self.gamma, strict=True):
            y += lfilter([0, *b], self.A, polyval(u, [0, *gamma]))
        return {"u": np.transpose(us), "y": y}


def delta(estimate, truth):
    """The relative error in percent, along the last axis."""
    return 100 * np.linalg.norm(estimate - truth, axis=-1) / np.linalg.norm(truth)


TAPS, MU, ETA = np.array([0.6, 0.3, 0.1]), np.array([0.8, 0.2]), np.array([0.7, 0.4])


def hammerstein_wiener(seed, steps=100_000, taps=TAPS, mu=MU, eta=ETA, levels=(0, 1), noise=0.5):
    """The passive and the active experiment of the Hammerstein-Wiener paper."""
    random, experiments = np.random.default_rng(seed), {}
    inputs = {"passive": random.uniform(-1, 1, steps), "active": random.choice(levels, steps)}
    for name, u in inputs.items():
        x = lfilter(taps, 1, polyval(u, [0, *mu]))
        experiments[name] = u, polyval(x, [0, *eta]) + random.uniform(-noise, noise, steps)
    return experiments


def random_polynomial(random, order, radius):
    """Monic, with real roots and conjugate pairs within the radius."""
    pairs = (
        radius * np.sqrt(random.random(order // 2)) * np.exp(np.pi * 1j * random.random(order // 2))
    )
    return np.atleast_1d(
        np.poly([*pairs, *pairs.conj(), *random.uniform(-radius, radius, order % 2)]).real
    )


def with_gaps(data, share, seed):
    random = np.random.default_rng([seed, 1])
    return {name: np.where(random.random(x.shape) < share, np.nan, x) for name, x in data.items()}
