"""Plots and pages of studies."""

import numpy as np
from numpy.testing import assert_allclose

import blockident as bi
from tests.support import identification, refused, sometimes_diverging


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_estimators_stand_side_by_side_in_bands_of_quantiles():
    d = identification()
    d.add("quick", bi.RecursiveARX(2, 2, forgetting=0.9), u="u", y="plant")
    study = bi.monte_carlo(d, 11, 100)
    [axes] = bi.plot(study).axes
    assert legend(axes) == ["est", "quick"]
    ordered = 100 * np.sort(study.error("quick"), axis=0)
    assert_allclose(axes.lines[1].get_xydata(), np.c_[study.time, ordered[5]])
    edges = axes.collections[1].get_paths()[0].vertices
    assert set(edges[edges[:, 0] == study.time[-1], 1]) == set(ordered[[1, 9], -1])


def test_a_sweep_has_a_band_for_each_setting_even_where_every_run_diverged():
    sweep = {"est.gain": [0.01, 10**6]}
    study = bi.monte_carlo(sometimes_diverging(), 5, 300, truth=[1], sweep=sweep, record="u")
    errors, signal = bi.plot(study).axes
    assert (
        legend(errors) == legend(signal) == ["est.gain = 0.01", "est.gain = 1000000 (5 diverged)"]
    )
    assert len(bi.plot(study, "u").axes) == 1
    with refused("est.error", "record="):
        bi.plot(study, "est.error")


def test_without_a_truth_the_estimates_are_drawn():
    d = identification()
    d.replace("plant", bi.Hammerstein([1, -0.5], [0, 1], [1]))
    [axes] = bi.plot(bi.monte_carlo(d, 3, 50)).axes
    assert legend(axes) == ["a1", "a2", "b1", "b2"]


def test_the_page_keeps_names_as_text(tmp_path):
    study = bi.monte_carlo(identification(), 2, 50, measure=lambda result: {"<script>": 1})
    bi.report(study, tmp_path / "s.html")
    for page in (tmp_path / "s.html").read_text("utf-8"), study._repr_html_():
        assert "&lt;script&gt;" in page
        assert "<script>" not in page
        assert "data:image/png" in page


def test_estimates_of_different_sizes_get_their_own_axes_with_time_in_its_unit():
    d = bi.Diagram(dt=60)
    u = d.add("u", bi.WhiteNoise(std=1000))
    y = d.add("y", bi.ARX([1, -0.9], [0, 1e-3]), u=u, e=d.add("e", bi.WhiteNoise(std=0.1)))
    d.add("est", bi.RecursiveARX(1, 1), u=u, y=y)
    top, bottom = bi.plot(bi.monte_carlo(d, 3, 601, record="est.parameters"), "est.parameters").axes
    assert (legend(top), legend(bottom), bottom.get_xlabel()) == (["a1"], ["b1"], "Time (h)")
    assert_allclose(bottom.lines[0].get_xydata()[-1], [10, 1e-3], rtol=0.05)
