"""The language of equations: its values, its derivatives and its refusals."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import blockident as bi
from blockident.structures.equations.formulas import formulas
from blockident.structures.equations.functions import FUNCTIONS
from tests.support import refused, run

# Each keeps to its domain, whatever A and B are.
FORMS = [
    *(f"(A {sign} B)" for sign in "+-*"),
    *(f"{name}(A)" for name in ["sin", "cos", "atan", "tanh", "abs", "-"]),
    *(f"{name}(A, B)" for name in ["atan2", "hypot", "min", "max"]),
    *(f"{name}(sin(A))" for name in ["exp", "sinh", "cosh", "tan"]),
    *(f"{name}(0.9 * sin(A))" for name in ["asin", "acos"]),
    *(f"{name}(1 + (A)^2)" for name in ["sqrt", "log", "log2", "log10"]),
    *(f"(A + {name}(B))" for name in ["sign", "floor", "ceil", "round", "isnan"]),
    "(A / (2 + sin(B)))",
    "(A % (2 + sin(B)))",
    "pow(2 + sin(A), cos(B))",
    "sin(A)**3",
    "clip(A, -1, 1 + (B)^2)",
    "(A if B > 0.1 and not A < -1 else B)",
    "interp(A, [-1, 0, 2], [B, 1, 3])",
]
IN_PYTHON = vars(math) | {"sign": np.sign, "clip": np.clip, "interp": np.interp}


def random_expression(random, depth):
    if not depth:
        return str(random.choice(["x", "y", "z", "x", "y", "0.7"]))
    parts = (random_expression(random, depth - 1) for _ in "AB")
    return str(random.choice(FORMS)).translate(dict(zip(b"AB", parts, strict=True)))


def test_the_random_expressions_use_every_function():
    assert [name for name in FUNCTIONS if f"{name}(" not in " ".join(FORMS)] == []


@pytest.mark.parametrize("seed", range(4))
def test_values_are_pythons_and_derivatives_are_finite_differences(seed):
    random = np.random.default_rng(seed)
    for _ in range(100):
        text, point = random_expression(random, 3), random.normal(size=3)

        def value(at, text=text):
            return eval(text.replace("^", "**"), IN_PYTHON | dict(zip("xyz", at, strict=True)))

        model = formulas(f"f = {text}", (), (), tuple("xyz"), ("f",), with_tangents=True)
        with np.errstate(all="ignore"):
            model.outputs(np.vstack([point, np.eye(3)]), [], [], 0, 1, found := np.zeros((4, 1)))
        slopes = [(value(point + h) - value(point - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
        assert_allclose(found[:, 0], [value(point), *slopes], 1e-5, 1e-7, err_msg=text)


def test_compiled_expressions_give_the_bits_of_uncompiled_ones_even_for_nan():
    random = np.random.default_rng(0)
    lines = [f"f{i} = {form.replace('A', 'x').replace('B', 'y')}" for i, form in enumerate(FORMS)]
    block = bi.Equations([*lines, "tests = (x < y <= 1) + 2 * (x == y or x != 0) + 4 * (x >= y)"])
    x, y = random.choice([*random.normal(size=20), 0.0, -0.0, 1.0, np.nan], (2, 150))
    compiled, plain = (bi.simulate(block, inputs={"x": x, "y": y}, compiled=c) for c in (1, 0))
    for name in plain:
        assert_array_equal(compiled[name], plain[name], err_msg=name)


WORDS = [
    *"xyut1 ()[],+-*/^%<>=;.#'\\\n\0éµ:{}",
    "der(",
    "next(",
    "sqrt(",
    "interp(",
    " if ",
    " else ",
]
WORDS += [
    "x = ",
    "der(x) = ",
    "1e999",
    "0",
    "lambda",
    " and ",
    "__import__",
    "1j",
    "**",
    "\r",
    "\f",
]


@settings(max_examples=400)
@given(st.one_of(st.text(max_size=20), st.lists(st.sampled_from(WORDS), max_size=12).map("".join)))
def test_random_text_gives_a_model_or_an_input_error(text):
    for whole in text, f"y = {text}":
        try:
            block = bi.Equations(whole)
        except bi.InputError as error:
            assert error.faults[0].place.startswith("Equations.")  # noqa: PT017
        else:
            assert block.outputs
            assert block.bindings()


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("a = 1\n  y = 2 *", ["text, line 2, column 10", "invalid syntax"]),
        ("y = x^2 + (1", ["line 1, column 11", "never closed"]),
        ("y = 2 x", ["column 7", "missing operator"]),
        ("ω = 1; y = ω^2 + sine(u)", ["column 18", "no function 'sine'", "'sin'"]),
        ("y = ln(u)", ["Write log"]),
        ("y = atan2(u)", ["'atan2(u)' must have 2 arguments"]),
        ("y = 1\ny = 2", ["line 2, column 1", "y is defined twice", "line 1"]),
        ("der(x) = 1; next(x) = 2", ["column 13", "x is defined twice"]),
        ("x = 0; der(x) = 1", ["defined twice", "initial"]),
        ("a = b + 1\nb = c\nc = a", ["line 1", "circular", "a needs b, which needs c"]),
        ("der(x) = der(x) + 1", ["circular"]),
        ("y = der(x)", ["'der(x)' is used, but no equation defines it"]),
        ("der(der(x)) = 1", ["cannot be assigned to"]),
        ("der(x) = -x", ["Equations.initial", "no first value for the state x", '{"x": 0}']),
        ("t = 3", ["'t' has a meaning of its own"]),
        ("y += 1", ["is not an equation"]),
        ("y = u.real", ["column 5", "'u.real' is not allowed"]),
        ("y = __import__('os')", ["no function"]),
        ("y = [c for c in u]", ["is not allowed"]),
        ("y = _states", ["must begin with a letter"]),
        ("y = 1e999", ["too large"]),
        ("y = interp(u, [1, 0], [0, 1])", ["'[1, 0]' must be numbers that rise"]),
        ("# nothing", ["no equations"]),
        pytest.param("y = 1" + " " * 50_000, ["at most 50,000 characters"], id="long"),
        pytest.param("y = " + "(" * 300 + "u" + ")" * 300, ["line 1", "100 levels"], id="nested"),
        pytest.param("y = " + "-" * 40_000 + "u", ["line 1", "100 levels"], id="signs"),
        pytest.param("y = " + "u+" * 20_000 + "u", ["line 1", "100 levels"], id="very deep"),
        pytest.param("y = " + "u+" * 100 + "u", ["column 5", "100 levels"], id="deep"),
        pytest.param("\n".join(f"der(x{i}) = 1" for i in range(101)), ["100 states"], id="states"),
    ],
)
def test_a_fault_in_the_text_is_one_error_that_points_at_it(text, phrases):
    with refused(*phrases) as caught:
        bi.Equations(text)
    assert len(caught.value.faults) == 1


def test_a_long_chain_of_definitions_needs_no_recursion():
    chain = [f"a{i + 1} = a{i} + 1" for i in reversed(range(1200))]
    model = formulas("\n".join(chain), (), (), ("a0",), ("a1200",), with_tangents=True)
    model.outputs(np.array([[5.0], [1.0]]), [], [], 0, 1, found := np.zeros((2, 1)))
    assert found.tolist() == [[1205], [1]]


def test_it_reads_equations_as_engineers_type_them():
    text = "\r\n\t y = -2^2 * \u00b5 * (u +   # the micro sign\r\n    pi)\r\n"
    assert run(bi.Equations(text, {"\u00b5": 3}), u=[1])["y"] == -12 * (1 + math.pi)
