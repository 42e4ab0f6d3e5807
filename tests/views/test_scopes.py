import numpy as np
import pytest
from matplotlib import pyplot

import blockident as bi
from tests.support import THETA, identification, refused, run


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_estimates_have_labels_bands_and_truth_on_a_shared_axis():
    d = identification()
    d.replace("scope", bi.Scope(truth=THETA))
    d.add("output", bi.Scope(ylabel="m/s"), u="plant")
    top, bottom = bi.plot(bi.simulate(d, 500, record=[])).axes
    assert legend(top) == ["a1", "a2", "b1", "b2", "±2 standard errors", "true"]
    assert [line.get_ydata()[-1] for line in top.lines[4:]] == THETA.tolist()
    assert len(top.collections) == 4
    assert top.get_xlim() == bottom.get_xlim() == pytest.approx((0, 49.9))
    assert (bottom.get_ylabel(), bottom.get_xlabel()) == ("m/s", "Time (s)")


def test_limits_leave_out_an_estimators_start_up_but_not_a_signals():
    h = np.r_[1e-6, 1e-6, np.ones(500)]
    result = run(bi.RLS(), regressors=h, y=2 * h + np.random.default_rng(0).normal(size=502) / 10)
    assert abs(result["parameters"]).max() > 100
    low, high = bi.plot(result).axes[0].get_ylim()
    assert 1.5 < low < 2 < high < 2.5
    impulse = run(bi.FromArray(np.r_[50, np.sin(np.arange(500))]))
    assert bi.plot(impulse).axes[0].get_ylim()[1] > 50


def test_a_long_signal_is_thinned_with_its_peaks_and_refined_by_zooming():
    values = np.zeros(1_000_000)
    values[[123_457, 123_458, 999_999]] = 7, np.nan, -3
    [axes] = bi.plot(run(bi.FromArray(values))).axes
    drawn = axes.lines[0].get_ydata()
    assert (len(drawn), drawn.max(), drawn.min()) == (3000, 7, -3)
    axes.set_xlim(123_450, 123_460)
    assert np.isin(np.arange(123_450, 123_461), axes.lines[0].get_xdata()).all()


def test_labels_stay_text(tmp_path):
    labels = [r"$x_\bad{$", "_hidden", "<script>"]
    figure = bi.plot(run(bi.FromArray(np.eye(3), labels=labels)))
    assert legend(figure.axes[0]) == labels
    figure.save(file := tmp_path / "p.svg")
    assert "<script>" not in file.read_text()


@pytest.mark.parametrize("values", [[1.0], [np.nan] * 5, [np.inf, 1, 1], [2.0] * 5])
def test_degenerate_signals_draw_in_a_notebook(values):
    figure = bi.plot(run(bi.RLS(), regressors=values, y=values), "y", "parameters", "valid")
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_there_must_be_something_to_show():
    with refused("plot", "Scope"):
        bi.plot(bi.simulate(bi.Constant(1), 5, record=[]))


def test_lone_samples_get_a_marker():
    [line] = bi.plot(run(bi.FromArray([1, np.nan, 2, 3, np.nan, 4]))).axes[0].lines
    assert (line.get_marker(), line.get_markevery()) == ("o", [0, 5])


def test_a_selected_estimate_keeps_its_own_band():
    d = identification()
    d.graph.remove_node("scope")
    d.add("scope", bi.Scope(), u=d.add("b2", bi.Select("b2"), u="est.parameters"))
    result = bi.simulate(d, 100, record=[])
    assert result.stderr_of("b2")[-1] == result.final("est.stderr")[3]
    assert len(bi.plot(result).axes[0].collections) == 1


def regression(theta, scope=None, labels=None, steps=1000, **options):
    """A run of RLS in which each parameter is found to a few percent of itself, or better."""
    random, d = np.random.default_rng(0), bi.Diagram(**options)
    X = random.normal(size=(steps, len(theta))) / theta
    y = d.add("y", bi.FromArray(X @ theta + 0.1 * random.normal(size=steps)))
    est = d.add("est", bi.RLS(), regressors=d.add("X", bi.FromArray(X, labels=labels)), y=y)
    d.add("scope", scope or bi.Scope(truth=theta), u=est.parameters)
    return bi.simulate(d)


def named(axes):
    return [label for label in legend(axes) if label not in ("true", "±2 standard errors")]


def test_parameters_of_different_sizes_get_their_own_axes():
    theta, labels = [1e-4, -1.9, 0.9, 300], ["b", "f1", "f2", "intercept"]
    column = bi.plot(regression(theta, labels=labels)).axes
    assert [named(axes) for axes in column] == [["b"], ["f1", "f2"], ["intercept"]]
    assert [axes.get_title("left") for axes in column] == ["scope", "", ""]
    for axes, truth in zip(column, [[1e-4], [-1.9, 0.9], [300]], strict=True):
        low, high = axes.get_ylim()
        assert low < min(truth) <= max(truth) < high < low + 3 * np.abs(truth).max()
        assert [line.get_ydata()[-1] for line in axes.lines[len(truth) :]] == truth
        assert len(axes.collections) == len(truth)
    assert len(bi.plot(regression(theta, bi.Scope(limits=(-2, 2)))).axes) == 1
    assert len(bi.plot(run(bi.FromArray(np.tile(theta, (9, 1))))).axes) == 1


def test_parameters_of_nearly_one_size_stay_together():
    column = bi.plot(regression([-1.5, 0.7, 0.16, 0.14], labels=[*"abcd"])).axes
    assert [named(axes) for axes in column] == [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize("n", [12, 64])
def test_each_of_many_parameters_is_named_and_has_its_own_colour(n):
    column = bi.plot(regression(np.linspace(1, 3, n))).axes
    assert [label for axes in column for label in named(axes)] == [
        f"theta{i + 1}" for i in range(n)
    ]
    for axes in column:
        estimates = axes.lines[: len(named(axes))]
        assert len({line.get_color() for line in estimates}) == len(estimates)


@pytest.mark.parametrize("label", ["x", "the pressure after feed pump ", "W" * 300])
def test_a_long_legend_leaves_room_for_the_plot(label):
    labels = [f"{label}{i}" for i in range(40)]
    figure = bi.plot(run(bi.FromArray(np.eye(40), labels=labels)))
    figure.draw_without_rendering()
    [axes] = figure.axes
    assert (axes.bbox.size / figure.dpi > [5, 1.8]).all()
    assert all(figure.bbox.contains(*p) for p in axes.get_legend().get_window_extent().corners())
    assert len(set(legend(axes))) == 31


def test_limits_leave_out_a_long_start_up_but_not_a_real_change():
    k, (x, e) = np.arange(3000), np.random.default_rng(0).normal(size=(2, 3000))
    faint = np.where(k < 900, 1e-4, 1) * x
    result = run(bi.RLS(), regressors=faint, y=2 * faint + 0.1 * e)
    assert abs(result["parameters"][100:900]).max() > 50
    assert np.ptp(bi.plot(result).axes[0].get_ylim()) < 1
    changed = run(bi.RLS(forgetting=0.98), regressors=x, y=np.where(k < 300, 9, 2) * x + 0.1 * e)
    assert bi.plot(changed).axes[0].get_ylim()[1] > 9


def test_limits_leave_out_the_start_up_after_a_reset():
    k, (x, e) = np.arange(1000), np.random.default_rng(0).normal(size=(2, 1000))
    x[700:703] *= 1e-5
    result = run(bi.RLS(reset_on="rising"), regressors=x, y=2 * x + 0.1 * e, reset=k >= 700)
    assert abs(result["parameters"][700:]).max() > 100
    assert np.ptp(bi.plot(result).axes[0].get_ylim()) < 1


@pytest.mark.parametrize(
    ("dt", "unit", "end"),
    [
        (2e-6, "µs", 200),
        (1e-3, "ms", 100),
        (2, "s", 200),
        (30, "min", 50),
        (360, "h", 10),
        (8640, "days", 10),
    ],
)
def test_time_is_in_the_unit_that_reads_best(dt, unit, end):
    [axes] = bi.plot(regression([1.0], steps=101, dt=dt)).axes
    assert axes.get_xlabel() == f"Time ({unit})"
    assert axes.get_xlim() == pytest.approx((0, end))


def test_zooming_restores_the_detail_in_any_unit():
    [axes] = bi.plot(bi.simulate(bi.FromArray(np.arange(36_000.0)), dt=1)).axes
    axes.set_xlim(2, 2.01)
    assert np.isin(np.arange(7200, 7237), axes.lines[0].get_ydata()).all()


def test_live_scopes_are_divided_and_take_the_unit_of_the_whole_run():
    d = regression([1e-4, 300], dt=60).diagram
    bi.watch(bi.Simulation(d), 1000, speed=1e9)
    figure = pyplot.gcf()
    pyplot.close("all")
    assert [axes.get_xlabel() for axes in figure.axes] == ["", "Time (h)"]
    assert figure.get_figheight() == pytest.approx(6)
