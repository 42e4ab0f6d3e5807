"""The online methods in plain NumPy, straight from their equations."""

import numpy as np


def past(x, k, n):
    """x[k-1], ..., x[k-n], a row each. Arrays are padded in front, so k >= n."""
    return x[k - n : k][::-1]


def miesg(u, y, na, nb, nc, nd, innovation_length):
    """Theta's history, in the paper's order of steps and this package's letters."""
    p, m = innovation_length, y.shape[1]
    pad = max(na, nb, nc, nd) + p
    u, y = (np.pad(x, [(pad, 0), (0, 0)]) for x in (u, y))
    y1, yf, u1, uf, vf = (np.zeros_like(x) for x in (y, y, u, u, y))
    v, w = np.full((2, *y.shape), 1e-6)
    nx = na * m + nb * u.shape[1]
    th, ds, (r1, r2) = np.full((m, nx + nc), 1e-6), np.full((m, nd), 1e-6), np.ones((2, m))
    (phi, phif), pd = np.zeros((2, len(y), m, nx + nc)), np.zeros((len(y), m, nd))
    v_lags, history = np.zeros((len(y), m, nc)), []

    def lags(y, u, k):
        return np.concatenate([-past(y, k, na).ravel(), past(u, k, nb).ravel()])

    for k in range(pad, len(y)):
        c, d, window = th[0, nx:].copy(), ds.mean(axis=0), slice(k - p + 1, k + 1)
        y1[k], u1[k] = y[k] + d @ past(y, k, nd), u[k] + d @ past(u, k, nd)
        yf[k], uf[k] = y1[k] - c @ past(yf, k, nc), u1[k] - c @ past(uf, k, nc)
        v_lags[k] = past(v, k, nc).T
        for i in range(m):
            phi[k, i] = np.concatenate([lags(y1, u1, k), v_lags[k, i]])
            phif[k, i] = np.concatenate([lags(yf, uf, k), past(vf, k, nc)[:, i]])
            r1[i] += phif[k, i] @ phif[k, i]
            th[i] += phif[window, i].T @ (y1[window, i] - phi[window, i] @ th[i]) / r1[i]
        th[:, nx:] = th[:, nx:].mean(axis=0)
        v[k] = y1[k] - (phi[k] * th).sum(axis=1)
        vf[k] = v[k] - c @ past(vf, k, nc)
        w[k] = y[k] - th[:, :nx] @ lags(y, u, k)
        for i in range(m):
            pd[k, i] = -past(w, k, nd)[:, i]
            r2[i] += pd[k, i] @ pd[k, i]
            innovations = w[window, i] - v_lags[window, i] @ th[i, nx:] - pd[window, i] @ ds[i]
            ds[i] += pd[window, i].T @ innovations / r2[i]
        history.append((th.copy(), ds.mean(axis=0)))
    rows, d = map(np.array, zip(*history, strict=True))
    a = rows[:, :, : na * m].reshape(len(d), m, na, m).swapaxes(2, 3)
    b = rows[:, :, na * m : nx].reshape(len(d), m, nb, -1).swapaxes(2, 3)
    return np.hstack([a.reshape(len(d), -1), b.reshape(len(d), -1), rows[:, 0, nx:], d])


def stable_step(old, step):
    for _ in range(10):
        if np.all(abs(np.roots(np.r_[1, old + step])) < 0.999):
            return step
        step = step / 2
    return 0 * step


def cararma(u, y, na, nb, nc, nd):
    """The prediction-error method in covariance form. Only its last estimate is returned."""
    m, pad = y.shape[1], max(na, nb, nc, nd) + nd
    u, y = (np.pad(x, [(pad, 0), (0, 0)]) for x in (u, y))
    x = np.hstack(
        [-np.roll(y, i + 1, 0) for i in range(na)] + [np.roll(u, i + 1, 0) for i in range(nb)]
    )
    nx = x.shape[1]
    first, n = pad + 5 * nx, m * nx + nc + nd
    plant, *_ = np.linalg.lstsq(x[pad:first], y[pad:first], rcond=None)
    s = ((y - x @ plant)[pad:first] ** 2).sum(axis=0) / (4 * nx)
    theta, P = np.r_[plant.T.ravel(), np.zeros(nc + nd)], 0.1 * np.eye(n)
    P[: m * nx, : m * nx] = np.kron(np.diag(4 * s), np.linalg.inv(x[pad:first].T @ x[pad:first]))
    plant, c, d = theta[: m * nx].reshape(m, nx), theta[m * nx : n - nd], theta[n - nd :]
    v, psi = np.zeros_like(y), np.zeros((len(y), m, n))

    def residual(k):
        w = past(y, k + 1, nd + 1) - past(x, k + 1, nd + 1) @ plant.T
        return w[0] + d @ w[1:] - c @ past(v, k, nc), w

    for k in range(first, len(y)):
        (e, w), step = residual(k), np.zeros(n)
        raw = np.hstack([np.kron(np.eye(m), x[k] + d @ past(x, k, nd)), past(v, k, nc).T, -w[1:].T])
        psi[k] = raw - np.tensordot(c, past(psi, k, nc), 1)
        for i in range(m):
            gain = P @ psi[k, i]
            S, innovation = s[i] + psi[k, i] @ gain, e[i] - psi[k, i] @ step
            step += gain * innovation / S
            P -= np.outer(gain, gain) / S
            s[i] += (innovation**2 * s[i] / S - s[i]) / (k - pad + 1)
        step[m * nx : n - nd] = stable_step(c, step[m * nx : n - nd])
        step[n - nd :] = stable_step(d, step[n - nd :])
        theta += step
        v[k], _ = residual(k)
    return np.r_[plant[:, : na * m].ravel(), plant[:, na * m :].ravel(), c, d]


def iml(u, y, na, nb, nc, degree, start):
    """Joint recursive maximum likelihood from the estimate `start`. Returns its last estimate."""
    r, theta, first = u.shape[1], start.copy(), 100
    f, v = u[:, :, None] ** np.arange(1, degree + 1), np.zeros(len(y))
    a, b, c, gamma = np.split(theta, np.cumsum([na, r * nb, nc]))
    b, gamma = b.reshape(r, nb), gamma.reshape(r, degree)
    at_b, at_gamma = np.arange(na, na + r * nb), np.arange(len(theta) - r * degree, len(theta))
    P, psi = 10 * np.eye(len(theta)), np.zeros((len(y), len(theta)))

    def residual(k):
        driven = np.einsum("lji,jl,ji", past(f, k, nb), b, gamma)
        return y[k] + a @ past(y, k, na) - driven - c @ past(v, k, nc)

    for k in range(first, len(y)):
        F = past(f, k, nb)
        by_b, by_gamma = np.einsum("lji,ji->jl", F, gamma), np.einsum("lji,jl->ji", F, b)
        raw = np.concatenate([-past(y, k, na), by_b.ravel(), past(v, k, nc), by_gamma.ravel()])
        psi[k] = raw - c @ past(psi, k, nc)
        gain = P @ psi[k]
        S = 1 + psi[k] @ gain
        step = gain * residual(k) / S
        step[na + r * nb :][:nc] = stable_step(c, step[na + r * nb :][:nc])
        theta += step
        J = np.eye(len(theta))
        for j, (rows, columns) in enumerate(
            zip(np.split(at_b, r), np.split(at_gamma, r), strict=True)
        ):
            norm = np.linalg.norm(gamma[j])
            gamma[j] /= norm
            J[rows, rows] = norm
            J[np.ix_(rows, columns)] = np.outer(b[j], gamma[j])
            J[np.ix_(columns, columns)] = (np.eye(degree) - np.outer(gamma[j], gamma[j])) / norm
            b[j] *= norm
        P = J @ (P - np.outer(gain, gain) / S) @ J.T
        v[k] = residual(k)
    return theta
