import types

import numpy as np
import pytest

import blockident as bi
from tests.support import refused, run


class Lag(bi.Block):
    """x+ = pole x + u, with the outputs x and x + u."""

    pole: float = 0.5
    u = bi.Input()
    state = bi.Output(like=u)
    total = bi.Output(like=u)
    x = bi.State(like=u)

    @bi.kernel
    def emit(x, state):
        state[0] = x[0]

    @bi.kernel
    def store(pole: float, u, x, total):
        total[0] = x[0] + u[0]
        x[0] = pole * x[0] + u[0]


def closed_through(port):
    d = bi.Diagram()
    miss = d.add("miss", bi.Sum("+-"), u1=d.add("one", bi.Constant(1)))
    d.add("lag", Lag(), u=miss)
    d.connect(f"lag.{port}", "miss.u2")
    return d


def test_feedthrough_is_per_port():
    assert bi.simulate(closed_through("state"), 4)["lag.state"].tolist() == [0, 1, 0.5, 0.75]
    with refused("Algebraic loop", "lag.total -> miss.u2"):
        closed_through("total").check()


@pytest.mark.parametrize("compiled", [True, False])
def test_a_users_kernel_has_bounds_checks(compiled):
    class Overrun(bi.Block):
        u = bi.Input()
        y = bi.Output()

        @bi.kernel
        def emit(u, y):
            y[int(u[0])] = 1.0

    with refused("Overrun, sample 2: IndexError", error=bi.RunError):
        bi.simulate(Overrun(), inputs={"u": [0, 0, 5]}, compiled=compiled)


def test_a_kernel_cannot_write_to_its_input():
    class Vandal(bi.Block):
        u = bi.Input()

        @bi.kernel
        def spoil(u):
            u[0] = 0.0

    with refused("Vandal.spoil", "does not compile"):
        run(Vandal(), u=[1.0])


def test_a_kernel_argument_must_name_something():
    class Typo(bi.Block):
        gain: float = 1.0
        y = bi.Output()

        @bi.kernel
        def emit(gian: float, y): ...

    with refused("Typo.emit", "'gian'", "Did you mean 'gain'"):
        run(Typo(), 1)


@pytest.mark.parametrize(
    ("build", "phrases"),
    [
        (lambda: bi.RLS(forgeting=0.9), ["RLS.forgeting", "Did you mean 'forgetting'"]),
        (lambda: bi.RLS(1.5), ["RLS.forgetting", "less than or equal to 1", "1.5"]),
        (lambda: bi.RLS(0), ["RLS.forgetting", "greater than 0"]),
        (lambda: bi.RLS(initial_covariance=[[1, 2], [2, 1]]), ["positive definite"]),
        (lambda: bi.RecursiveARX(na=1), ["RecursiveARX.nb", "required"]),
        (lambda: bi.RKF(-1, 1), ["RKF.process_noise", "negative"]),
        (lambda: bi.Gain("two"), ["Gain.gain", "real number", "'two'"]),
        (lambda: bi.Gain(1j), ["Gain.gain", "real number"]),
        (lambda: bi.Gain([[1, 2], [3]]), ["Gain.gain", "equal length"]),
        (lambda: bi.Gain(np.nan), ["Gain.gain", "finite"]),
        (lambda: bi.Gain(1, 2), ["Gain", "too many values"]),
        (lambda: bi.Sum("+*"), ["Sum.signs", "'+*'"]),
        (lambda: bi.ARX([2, 1], [1]), ["ARX.A", "must begin with 1", "2.0"]),
        (lambda: bi.ARX([np.eye(2)], [0, 1]), ["ARX.B", "(lags, 2, inputs)", "(2,)"]),
        (lambda: bi.RecursiveARX(2, [1, -1]), ["RecursiveARX.nb[1]", "-1"]),
        (lambda: bi.RecursiveARX(2.5, 1), ["RecursiveARX.na", "integer", "2.5"]),
        (lambda: bi.WhiteNoise(std=[1, 2], shape=3), ["WhiteNoise.std", "2", "3"]),
        (lambda: bi.WhiteNoise(shape=(10**4, 10**4)), ["WhiteNoise.shape", "at most"]),
        (lambda: setattr(bi.Gain(1), "gain", 2), ["frozen", "replace(gain="]),
    ],
)
def test_bad_parameters_are_refused_by_name(build, phrases):
    with refused(*phrases):
        build()


def test_a_block_keeps_its_own_frozen_copy_of_an_array():
    values = np.array([1.0, 2.0])
    block = bi.Gain(values)
    values[0] = 9
    assert block == bi.Gain([1, 2]) != block.replace(gain=3)
    assert not block.gain.flags.writeable


def test_positional_values_follow_the_documented_order():
    assert repr(bi.RLS(0.9, 1, 10)) == (
        "RLS(forgetting=0.9, initial_parameters=1.0, initial_covariance=10.0)"
    )


def rebinds_its_state(u, x, y):
    x = x + u
    y[...] = x


def rebinds_its_output(u, x, y):
    x[...] = u
    y = 2 * x  # noqa: F841


def rebinds_both(u, x, y):
    x, y = x + u, x  # noqa: F841


def returns_its_output(u, x, y):
    x[...] = u
    return 2 * x


def returns_a_call(u, x, y):
    return np.tanh(u)


def adds_to_its_input(u, x, y):
    u += 1
    y[...] = u


def adds_to_a_copy(u, x: float, y):
    x += u[0]
    y[0] = x


def add(x, u):
    x = x + u


def calls_a_function_that_rebinds(u, x, y):
    add(x, u)
    y[...] = x


def adds_in_place(u, x, y):
    u = 1.5 * u
    u += 0.5
    x += u
    y[...] = x


def block_of(step):
    class Own(bi.Block):
        u = bi.Input()
        y = bi.Output(like=u)
        x = bi.State(like=u)
        only = step

    return Own()


@pytest.mark.parametrize("mark", [bi.kernel, bi.python_kernel])
@pytest.mark.parametrize(
    ("kernel", "culprit", "line", "cure"),
    [
        (rebinds_its_state, rebinds_its_state, 1, "x[...] ="),
        (rebinds_its_output, rebinds_its_output, 2, "y[...] ="),
        (rebinds_both, rebinds_both, 1, "[...] ="),
        (returns_its_output, returns_its_output, 2, "y[...] ="),
        (returns_a_call, returns_a_call, 1, "y[...] ="),
        (adds_to_its_input, adds_to_its_input, 1, "must not change"),
        (adds_to_a_copy, adds_to_a_copy, 1, "x[...] ="),
        (calls_a_function_that_rebinds, add, 1, "x[...] ="),
    ],
)
def test_a_kernel_that_would_silently_do_nothing_is_refused(mark, kernel, culprit, line, cure):
    twin = types.FunctionType(kernel.__code__, kernel.__globals__)  # as marking changes it
    twin.__annotations__ = kernel.__annotations__
    place = f"test_block.py, line {culprit.__code__.co_firstlineno + line}:"
    with refused(culprit.__name__, place, cure):
        run(block_of(mark(twin)), u=[1.0, 1.0])


def test_a_kernel_may_add_in_place_and_reuse_the_name_of_an_input():
    assert run(block_of(bi.kernel(adds_in_place)), u=[1.0, 1.0])["y"].tolist() == [2, 4]


def test_an_output_that_no_kernel_writes_is_refused():
    with refused("Own.y", "no kernel writes", "@bi.kernel"):
        run(block_of(staticmethod(adds_in_place)), u=[1.0])


def test_a_kernel_without_its_mark_is_refused():
    class Forgetful(Lag):
        def keep(u, x):
            x[...] = u

    with refused("Forgetful.keep", "never run", "@bi.kernel"):
        run(Forgetful(), u=[1.0])


def test_a_fraction_is_not_cut_to_an_int():
    class Cut(bi.Block):
        gain: float = 2.7
        y = bi.Output()

        @bi.kernel
        def emit(gain: int, y):
            y[0] = gain

    with refused("Cut.emit", "gain is 2.7", "float"):
        run(Cut(), 1)


def test_a_block_too_large_for_the_memory_is_refused_by_name():
    class Greedy(bi.Block):
        def memory(self, signals):
            return {"table": np.zeros(10**15)}

    with refused("ARMANoise.shape", "at most 2,000", "50,000"):
        bi.ARMANoise(shape=50_000)
    with refused("Greedy", "more memory than is free"):
        run(Greedy(), 1)


@pytest.mark.parametrize(("hint", "problem"), [(int, "u changes"), (bi.Counts, "u holds real")])
def test_an_annotation_that_would_misread_an_input_is_refused(hint, problem):
    class Misread(bi.Block):
        u = bi.Input()
        y = bi.Output()

        @bi.kernel
        def emit(u: hint, y):
            y[...] = u

    with refused("Misread.emit", problem):
        run(Misread(), u=[1.0])


def test_a_kernel_may_read_a_table_from_outside():
    table = np.array([1.0, 2.0, 3.0])
    assert run(bi.block(lambda u: table[int(u)])(), u=[2, 0])["y"].tolist() == [3, 1]
