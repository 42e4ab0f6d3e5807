import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import erf

import blockident as bi
from tests.support import refused, run

U = np.random.default_rng(0).normal(size=(20, 3))
BOTH = pytest.mark.parametrize("compiled", [True, False])


@BOTH
def test_a_function_is_a_block(compiled):
    @bi.block(compiled=compiled)
    def Drag(speed, wind, t, area=2.0):
        return area * (speed - wind) * abs(speed - wind) + t

    relative = U - U[:, :1]
    expected = 3 * relative * abs(relative) + np.arange(20)[:, None]
    assert_allclose(run(Drag(area=3), speed=U, wind=U[:, 0])["y"], expected)


def test_a_python_block_calls_any_library_inside_a_compiled_diagram():
    @bi.block(compiled=False, shape=())
    def Total(u):
        return erf(u).sum()

    d = bi.Diagram()
    d.add("twice", bi.Gain(2), u=d.add("total", Total(), u=d.add("u", bi.FromArray(U))))
    assert_allclose(bi.simulate(d)["twice"], 2 * erf(U).sum(axis=1))
    with refused("does not compile", "compiled=False"):
        run(bi.block(lambda u: erf(u))(), u=U)


@BOTH
def test_an_exception_comes_back_with_its_block_and_sample(compiled):
    @bi.block(compiled=compiled)
    def Fussy(u):
        if u > 1:
            raise ValueError("too much")
        return u

    with refused("Fussy, sample 2: ValueError: too much", error=bi.RunError) as caught:
        run(Fussy(), u=[0, 1, 2, 3])
    assert caught.value.result["y"].tolist() == [0, 1]


def test_the_command_line_finds_a_block_by_an_option_and_never_by_the_file(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import blockident as bi\n@bi.register\n@bi.block\n"
        "def Cube(u, gain=1.0):\n    return gain * u**3\n"
    )
    blocks = {
        "u": {"type": "Constant", "value": 2},
        "c": {"type": "Cube", "gain": 3},
        "d": {"type": "Display"},
    }
    document = {"version": 1, "steps": 1, "blocks": blocks, "wires": [["u", "c"], ["c", "d"]]}
    (tmp_path / "d.json").write_text(json.dumps(document))

    def blockident(*options):
        command = [sys.executable, "-m", "blockident", "run", "d.json", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "no block type 'Cube'" in blockident().stderr
    assert blockident("--plugin", "mine.py").stdout.split()[-1] == "24"


def test_a_python_kernel_keeps_state_and_reports_an_index_out_of_range():
    class Keeper(bi.Block):
        u = bi.Input()
        y = bi.Output(like=u)
        x = bi.State(like=u)

        @bi.python_kernel
        def emit(u, x, y):
            x += erf(u)
            y[int(u[0])] = x[0]

    assert_allclose(run(Keeper(), u=[[0.5], [0.25]])["y"][:, 0], np.cumsum(erf([0.5, 0.25])))
    with refused("Keeper, sample 1: IndexError", error=bi.RunError):
        run(Keeper(), u=[[0], [1]])


def test_a_python_block_and_compiled_ones_share_a_scalar():
    d = bi.Diagram()
    u = d.add("u", bi.FromArray([1.0, 2.0]))
    d.add("python", bi.block(lambda x: -x, compiled=False)(), x=u)
    d.add("plant", bi.ARX([1, -0.5], [1], noise=False), u=u)
    assert bi.simulate(d)["plant"].tolist() == [1, 2.5]
