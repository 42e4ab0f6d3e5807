"""How well models from the first half of published logs simulate the second half, beside SIPPY.

It needs the logs in the folder that BLOCKIDENT_DATA names: python -m benchmarks scoreboard
"""

import os
import time
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
from scipy.signal import dlsim
from sippy_unipi import system_identification

import blockident as bi
from benchmarks.timing import header, row
from blockident.arrays import Floats

Columns = list[int | str]

# Its horizon, and whether it forces stability. It is given the best of these in hindsight.
SIPPY_SETTINGS = [(10, False), (10, True), (20, False), (20, True)]

ONE_OUTPUT: list[tuple[str, Columns, Columns]] = [
    ("heat_exchanger/exchanger.dat", [2], [3]),
    ("winding/winding.dat", [1, 2, 3, 4, 5], [6]),
    ("winding/winding.dat", [1, 2, 3, 4, 5], [7]),
    ("dc_motor/dcmotor_500.csv", ["u"], ["y"]),
    ("hair_dryer/dryer.dat", [1], [2]),
    ("gas_furnace/gas-furnace.csv", [1], [2]),
    ("cd_player_arm/CD_player_arm.dat", [1, 2], [3]),
    ("tclab/energy_balance_data.txt", [2, 3], [4]),
    ("building/demo_data.csv", ["Ph", "Ta"], ["Ti"]),
    ("evaporator/evaporator.dat", [1, 2, 3], [4]),
    ("ball_and_beam/ballbeam.dat", [1], [2]),
    ("heating_plate/heating_system.dat", [2], [3]),
    ("power_plant/powerplant.dat", [2, 3, 4, 5, 6], [7]),
    ("emps/DATA_EMPS.mat", ["vir"], ["qm"]),
]
SEVERAL_OUTPUTS: list[tuple[str, Columns, Columns]] = [
    ("evaporator/evaporator.dat", [1, 2, 3], [4, 5, 6]),
    ("winding/winding.dat", [1, 2, 3, 4, 5], [6, 7]),
    ("cd_player_arm/CD_player_arm.dat", [1, 2], [3, 4]),
]


def by_sippy(
    u: Floats, y: Floats, new_u: Floats, first_y: Floats, horizon: int, stable: bool
) -> Floats:
    """Simulate N4SID's model of least AIC, from the state that best explains the first outputs."""
    (u0, du), (y0, dy) = ((x.mean(axis=0), x.std(axis=0)) for x in (u, y))
    horizon = min(horizon, len(u) // (4 * (u.shape[1] + y.shape[1])))
    with redirect_stdout(StringIO()):
        found = system_identification(
            ((y - y0) / dy).T,
            ((u - u0) / du).T,
            "N4SID",
            IC="AIC",
            SS_f=horizon,
            SS_D_required=True,
            SS_A_stability=stable,
        )
    system, inputs = (found.A, found.B, found.C, found.D, 1), (new_u - u0) / du
    forced = dlsim(system, inputs[: len(first_y)])[1]
    free = np.vstack([found.C @ np.linalg.matrix_power(found.A, k) for k in range(len(first_y))])
    start = np.linalg.lstsq(free, ((first_y - y0) / dy - forced).ravel(), rcond=None)[0]
    return np.asarray(y0 + dy * dlsim(system, inputs, x0=start)[1])


def scores(name: str, inputs: Columns, outputs: Columns, method: str) -> tuple[Floats, float]:
    """Return each output's fit in percent, and the seconds that the method took."""
    log = bi.read_log(Path(os.environ["BLOCKIDENT_DATA"]) / name)
    u, y = (
        log[[log.columns[c - 1] if isinstance(c, int) else c for c in columns]].to_numpy(float)
        for columns in (inputs, outputs)
    )
    half, start = len(y) // 2, time.perf_counter()
    first = half + min(50, (len(y) - half) // 10)
    known = u[:half], y[:half], u[half:], y[half:first]
    if method == "SIPPY":
        runs = [by_sippy(*known, *settings) for settings in SIPPY_SETTINGS]
    else:
        runs = [bi.fit(known[0], known[1].squeeze(), method).simulate(*known[2:])]
    misses = y[first:] - np.reshape(runs, (len(runs), len(y) - half, -1))[:, first - half :]
    fits = np.nan_to_num(
        100 * (1 - np.sqrt(np.mean(misses**2, axis=1)) / y[first:].std(axis=0)), nan=-np.inf
    )
    return fits[fits.mean(axis=1).argmax()].clip(-99), (time.perf_counter() - start) / len(runs)


def compare(cases: list[tuple[str, Columns, Columns]], methods: list[str]) -> None:
    header("Log", "Outputs", *methods)
    table = []
    for name, inputs, outputs in cases:
        table.append([scores(name, inputs, outputs, method) for method in methods])
        cells = (", ".join(f"{fit:.0f}" for fit in fits) for fits, _ in table[-1])
        row(Path(name).parent.name.replace("_", " "), ", ".join(map(str, outputs)), *cells)
    columns = list(zip(*table, strict=True))
    means = (np.concatenate([fits for fits, _ in own]).clip(0).mean() for own in columns)
    row("Mean, with 0 for less", "", *(f"{mean:.1f}" for mean in means))
    row("Seconds in all", "", *(f"{sum(seconds for _, seconds in own):.0f}" for own in columns))


def main() -> None:
    compare(ONE_OUTPUT, ["SIPPY", "arx", "auto", "any"])
    print()
    compare(SEVERAL_OUTPUTS, ["SIPPY", "auto"])
