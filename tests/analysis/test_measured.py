"""Published figures on other people's logs.

Hair dryer, CD player arm, winding, heating plate, and ball and beam: DaISy, KU Leuven.
Gas furnace: Box and Jenkins, series J. TCLab:
APMonitor. Cascaded tanks: Schoukens, Mattsson, Wigren and Noel. Coupled electric drives: Wigren and
Schoukens. Building: Csaba Zagoni, darkgreybox.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import blockident as bi
from blockident.analysis.residuals import nrmse_fit
from tests.support import run


@pytest.mark.parametrize(
    ("name", "u", "y", "orders", "reference"),
    [
        ("hair_dryer/dryer.dat", 1, 2, {"na": 2, "nb": 2, "nk": 3}, 85.3),
        ("cd_player_arm/CD_player_arm.dat", [1, 2], 3, {"na": 3, "nb": 2, "nk": 2}, 67.2),
    ],
)
def test_arx_fits(measured, name, u, y, orders, reference):
    given, chosen = bi.identify(measured / name, u, y, **orders), bi.identify(measured / name, u, y)
    assert given.validation.simulation_fit == pytest.approx(reference, abs=0.15)
    assert chosen.validation.simulation_fit > reference - 3


def test_mathworks_dryer_figures(measured):
    u, y = (table := bi.read_log(measured / "hair_dryer/dryer.dat")).sub(table.mean()).to_numpy().T
    plant = bi.fit(u[:300], y[:300], na=5, nb=10, nk=2, intercept=False).block()
    misses = (y - run(plant, u=u)["y"])[:600].reshape(2, 300)
    assert_allclose(np.sqrt(np.mean(np.square(misses), axis=1)), [0.1122, 0.0749], atol=2e-4)


def test_the_box_jenkins_gas_furnace(measured):
    u, y = (
        (table := bi.read_log(measured / "gas_furnace/gas-furnace.csv"))
        .sub(table.mean())
        .to_numpy()
        .T
    )
    found = bi.fit(u, y, "bj", nb=3, nc=0, nd=2, nf=2, nk=3, intercept=False)
    expected = [-0.53, -0.37, -0.51, -1.53, 0.63, -0.57, 0.01]
    assert_allclose(found.estimates.values, expected, atol=0.015)
    assert np.nanmean(found.errors(u, y) ** 2) == pytest.approx(0.057, abs=0.001)


@pytest.mark.parametrize(("y", "reference"), [(4, 79.6), (5, 83.7)])
def test_tclab_on_a_second_log(measured, y, reference):
    first = bi.read_log(measured / "tclab/energy_balance_data.txt")[::3]
    second = measured / "tclab/mimo_gekko_data.txt"
    for orders in {"na": 3, "nb": 2, "nk": 1}, {}:
        found = bi.identify(first, [2, 3], y, validation=second, **orders)
        assert found.validation.simulation_fit > reference - 3


@pytest.mark.parametrize(("model", "rmse"), [("arx", 0.66), ("wiener", 0.52)])
def test_cascaded_tanks(measured, model, rmse):
    table = bi.read_log(measured / "cascaded_tanks/dataBenchmark.csv")
    second = table[["uVal", "yVal"]].set_axis(["uEst", "yEst"], axis=1)
    found = bi.identify(table, "uEst", "yEst", model, validation=second)
    assert found.validation.outputs[0].simulation_rmse <= rmse


@pytest.mark.parametrize(("u", "y", "reference"), [("u11", "z11", 70), ("u12", "z12", 81)])
def test_coupled_electric_drives(measured, u, y, reference):
    table = bi.read_log(measured / "ced/DATAUNIF.MAT")
    output = bi.identify(table, u, y, "wiener", split=0.8).validation.outputs[0]
    assert nrmse_fit(output.y[10:], output.simulated[10:]) >= reference


def test_the_building_fails(measured):
    found = bi.identify(measured / "building/demo_data.csv", ["Ph", "Ta"], "Ti", "arx")
    assert found.model.dt == 3600
    assert found.validation.grade == "poor"
    assert "Run from the inputs alone, the model is worse" in str(found)


def test_the_plot_shows_what_the_test_of_independence_saw(measured):
    check = bi.identify(measured / "heating_plate/heating_system.dat", 2, 3, "arx").validation
    assert "Past inputs predict some of the residuals." in check.notes
    axes = bi.plot_validation(check).axes[2]
    assert abs(axes.lines[0].get_ydata()).max() > 1.5 * check.independence.band[0]
    assert f"p = {check.independence.p_value:.2g}" in axes.get_title("left")


def test_an_output_error_model_of_the_heating_plate(measured):
    log = measured / "heating_plate/heating_system.dat"
    assert bi.identify(log, 2, 3, "oe", split=1, nb=1, nf=1).validation.simulation_fit > 85


def test_the_start_of_the_tclab_step_test(measured):
    log = bi.read_log(measured / "tclab/data_step_test.csv")[:220]
    gain, dead_time, _ = bi.identify(
        log, 2, 3, "oe", split=1, nb=1, nf=1
    ).fit.characteristics.values
    assert (gain, dead_time) == (pytest.approx(0.33, abs=0.01), pytest.approx(17, abs=1.5))


@pytest.mark.parametrize(
    ("name", "u", "y", "least"),
    [
        ("cd_player_arm/CD_player_arm.dat", [1, 2], 4, 70),
        ("winding/winding.dat", [1, 2, 3, 4, 5], 6, 80),
    ],
)
def test_the_default_is_stable_and_allows_a_direct_term(measured, name, u, y, least):
    found = bi.identify(measured / name, u, y)
    assert abs(found.model.poles()).max() < 1
    assert found.validation.simulation_fit > least


def test_the_ball_and_beam_is_not_identified(measured):
    found = bi.identify(measured / "ball_and_beam/ballbeam.dat", 1, 2)
    assert found.validation.grade == "not identified"
