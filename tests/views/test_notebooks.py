"""Figures and summaries in a mock of a notebook's kernel and its inline backend."""

import pickle
import sys
from types import ModuleType, SimpleNamespace
from unittest import mock

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg

import blockident as bi
from tests.papers import hammerstein_wiener
from tests.support import identification, run


class Kernel:
    """What IPython displays: figures as `show` is called, a cell's value, then open figures."""

    def __init__(self):
        self.execution_count, self.events, self.enable_gui = 0, mock.Mock(), mock.Mock()

    def display(self, value):
        if callable(method := getattr(value, "_ipython_display_", None)):
            method()
        elif value is not None:
            self.outputs.append(value)

    def show(self, block=None):
        for number in pyplot.get_fignums():
            self.display(pyplot.figure(number))
        pyplot.close("all")

    def run(self, cell):
        self.execution_count, self.outputs = self.execution_count + 1, []
        self.display(cell())
        if mpl.is_interactive():
            self.show()
        return self.outputs


@pytest.fixture
def kernel(monkeypatch):
    """A fresh kernel, whose backend turns on interactive mode when it is first needed."""
    kernel, backend = Kernel(), ModuleType("mock_inline")
    backend.FigureCanvas, backend.show = FigureCanvasAgg, kernel.show
    ipython = SimpleNamespace(get_ipython=lambda: kernel, version_info=(9, 0))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setitem(sys.modules, "mock_inline", backend)
    switch = pyplot.switch_backend
    pyplot.close("all")

    def load(name):
        switch(name)
        mpl.interactive(True)

    monkeypatch.setattr(pyplot, "switch_backend", load)
    monkeypatch.setattr(pyplot, "_backend_mod", None)
    mpl.rcParams["backend"] = "module://mock_inline"
    yield kernel
    pyplot.close("all")
    switch("agg")
    pyplot.ioff()  # which also unhooks pyplot from the kernel


DRAWINGS = {
    "run": lambda: (bi.plot, bi.simulate(identification(), 100)),
    "study": lambda: (bi.plot, bi.monte_carlo(identification(), 2, 50)),
    "diagram": lambda: (bi.draw, identification()),
    "validation": lambda: (bi.plot_validation, bi.validate(bi.simulate(identification(), 300))),
    "stages": lambda: (
        bi.plot_stages,
        bi.fit_hammerstein_wiener(*hammerstein_wiener(0, 2000).values(), 2, 2, 2),
    ),
}


@pytest.mark.parametrize("kind", DRAWINGS)
def test_a_figure_appears_once_and_again_when_asked_for(kernel, kind):
    function, subject = DRAWINGS[kind]()
    [figure] = kernel.run(lambda: function(subject, show=True))
    assert kernel.run(lambda: figure) == [figure]


def test_a_figure_appears_once_wherever_it_stands_in_a_cell(kernel):
    d = identification()
    assert len(kernel.run(lambda: bi.draw(d))) == 1
    assert len(kernel.run(lambda: [bi.draw(d, show=True) for _ in range(2)].clear())) == 2


@pytest.mark.parametrize(
    "first",
    [
        lambda: bi.draw(identification(), show=True),
        lambda: bi.watch(bi.Simulation(identification()), 1, speed=None),
    ],
)
def test_the_users_own_figures_still_appear_afterwards(kernel, first):
    kernel.run(first)
    assert len(kernel.run(lambda: pyplot.figure().clear())) == 1


def test_a_summary_is_text_that_shows_as_tables():
    d = bi.Diagram()
    x = d.add("x", bi.FromArray(np.eye(2), labels=["<script>", "$a$ & b"]))
    d.add("est", bi.RLS(), regressors=x, y=d.add("y", bi.Constant(3)))
    d.add("shown", bi.Display(), u=x)
    summary = bi.summary(bi.simulate(d))
    assert isinstance(summary, str)
    assert repr(summary) == f"{summary}" == pickle.loads(pickle.dumps(summary))
    page = summary._repr_html_()
    assert page.count("<table>") == page.count("<td>&lt;script&gt;</td>") == 2
    assert "<script>" not in page
    assert "<table>" not in bi.summary(run(bi.Gain(2), u=[1]))._repr_html_()
