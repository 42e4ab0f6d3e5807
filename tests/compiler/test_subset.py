"""Both back ends give what Python gives, and anything outside the subset is refused by its line."""

import inspect
import itertools
import math
from unittest import mock

import numpy as np
import pytest

import blockident as bi
from blockident.engine.compiled_program import CompiledProgram
from tests.exported import assert_identical, needs_cc, run_c
from tests.support import assert_same, compiled_as, refused

TABLE, HUGE, fmax = (2.5, -1, 7), 1e60, 50.0
GAINS, ROOTS = np.array([[1, 2], [3, 4]]), np.sqrt(np.arange(500))
NUMBERS = [-7.0, -2.5, -0.0, 0.5, 1.0, 2.0, 3.0]
PAIRS = np.array(list(itertools.product(NUMBERS, NUMBERS)))


def bump(y):
    y[0] += 1.0
    return y[0]


def ordered(a, b, scale=2):
    if a < b:
        return a, b, scale
    result = b, a, scale
    return result  # noqa: RET504 (the name is what is tested)


def total(x):
    return x[0] + x[1]


def assign(target, source):
    target[:] = source


def division(u, y):
    a, b = int(u[0]), int(u[1])
    if b != 0:
        y[0], y[1], y[2], y[3] = a // b, a % b, u[0] % u[1], u[0] // u[1]
    y[4], y[5], y[6] = round(u[0]), math.floor(u[0]), abs(a) + (a ^ b) + (a >> 1) - (3 << abs(b))


def missing_values(u, y):
    a = math.nan if u[0] < 0 else u[0]
    y[0], y[1], y[2], y[3] = max(a, u[1]), max(u[1], a), min(a, u[1], 1), not a
    y[4], y[5], y[6] = a != a, math.isfinite(a), np.sign(a)


def truth_values(u, y):
    y[0], y[1], y[2] = u[0] or u[1], u[0] and u[1], -2.5 < u[0] <= u[1] != 2
    y[3], y[4] = int(u[0] > 0) + (u[1] > 0), int(u[0]) not in (1, 3)


def order_of_effects(u, y):
    y[0] = u[0]
    y[1] = y[0] + bump(y) * y[0] - bump(y)
    y[2] = u[1] > 0 and bump(y) > 2
    y[3] = bump(y) if u[1] > 1 else y[0]
    y[0] += bump(y)
    while bump(y) < 12:
        if y[0] < 5:
            continue
        y[4] += 1


def swapping(u, y):
    a, b = u[0], u[1]
    a, b = b, a + b
    y[0], y[1] = a, b
    y[0], y[1] = y[1], y[0]
    y[2], y[3], y[4] = ordered(b=a, a=b)
    y[5] = y[6] = y[5] + 1


def changing_types(u, y):
    total, count = 0, 3
    for i in range(count):
        count += 1  # which does not lengthen the loop
        y[i] = total
        total += u[0] / 2
    for j in range(count, 3, -2):
        y[j] = count


def indices_and_slices(u, y):
    k = int(u[0]) % 3
    y[k - 2], y[0], y[1] = u[-1], TABLE[k - 1], len(y[int(u[0]) : int(u[1])])
    rest = y[2:]
    rest = rest[len(rest) - 3 :] if u[1] > 0 else rest[:2]
    rest[0] += 1


def whole_vectors(u, y):
    y[...] = 0
    y[:2] = 2 * abs(u) - u[1]
    y[2:4] += np.clip(u, -1, 2)
    y[4] = u[:1] @ u[1:]
    y[:2] = y[:2] / (total(y) + 0.25) + y[0]
    assign(y[5:], u)


def constants(u, y):
    y[:2] = GAINS[1] * u
    y[2], y[3] = ROOTS[int(40 * u[0])], GAINS[0, int(u[1] > 0)] * fmax
    y[4], y[5] = (100000 if u[0] > 0 else 50000) * 100000, u[0] // u[1]


SUBSET = [
    *(division, missing_values, truth_values, order_of_effects, swapping, changing_types),
    *(indices_and_slices, whole_vectors, constants),
]


def diagram_of(*functions):
    d = bi.Diagram()
    u = d.add("u", bi.Inport(shape=2))
    for function in functions:
        body = {"u": bi.Input(), "y": bi.Output(), "emit": bi.kernel(function)}
        body |= {"signals": lambda self, inputs: {"y": bi.Signal((7,))}, "__module__": __name__}
        block = d.add(f"{function.__name__} block", type("Mine", (bi.Block,), body)(), u=u)
        d.add(function.__name__, bi.Outport(), u=block)
    return d


@pytest.fixture
def translated():
    """The engine translates these kernels, though they are a user's."""
    with mock.patch.object(CompiledProgram, "_is_foreign", return_value=False):
        yield


@pytest.mark.parametrize("function", SUBSET)
def test_machine_code_gives_what_python_gives(function, translated):
    d, inputs = diagram_of(function), {"u": PAIRS}
    with compiled_as("specialised"):
        assert_same(bi.simulate(d, inputs=inputs), bi.simulate(d, inputs=inputs, compiled=False))


@needs_cc
def test_c_gives_the_same(translated, tmp_path):
    with compiled_as("specialised"):
        assert_identical(run_c(bi.export(diagram_of(*SUBSET), tmp_path, inputs={"u": PAIRS})))


def allocates(u, y):
    y[0] = np.zeros(3)[0]  # here


def reads_its_counter_later(u, y):
    for i in range(2):
        y[i] = u[i]
    y[2] = i  # here


def loops_over_an_array(u, y):
    for value in u:  # here
        y[0] = value


def shifts_in_place(u, y):
    y[1:] = y[:-1]  # here


def shifts_through_a_helper(u, y):
    assign(y[1:], y[:-1])  # here


def skips(u, y):
    y[0] = len(u[::2])  # here


def uses_a_method(u, y):
    y[0] = u.sum()  # here


def changes_its_mind(u, y):
    x = u[0]
    x = u  # here
    y[0] = x[0]


def indexes_by_a_real(u, y):
    y[u[0]] = 1.0  # here


def is_too_large_for_float(u, y):
    y[0] = HUGE  # here


@pytest.mark.parametrize(
    "function",
    [
        *(allocates, reads_its_counter_later, loops_over_an_array, shifts_in_place, skips),
        *(uses_a_method, changes_its_mind, indexes_by_a_real, is_too_large_for_float),
        shifts_through_a_helper,
    ],
)
def test_a_refusal_names_the_block_the_file_and_the_line(function, tmp_path):
    lines, first = inspect.getsourcelines(function)
    [(number, code)] = [(n, line) for n, line in enumerate(lines, first) if "# here" in line]
    place = f"{function.__name__} block: {function.__name__}, {__file__}, line {number}"
    with refused(place, code.partition("#")[0].strip(), "behind an Inport"):
        bi.export(diagram_of(function), tmp_path / "out", float32=True)
    assert not (tmp_path / "out").exists()


def test_a_function_without_source_is_refused(tmp_path):
    exec("def typed(u, y):\n    y[0] = u[0]", scope := {"__name__": "__main__"})
    with refused("typed", "its source cannot be found"):
        bi.export(diagram_of(scope["typed"]), tmp_path)
