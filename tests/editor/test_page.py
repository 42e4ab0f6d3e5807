"""The editor as a user meets it, in a browser."""

import json
import re
import zipfile

import numpy as np
from playwright.sync_api import expect

import blockident as bi


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def block(page, name):
    return page.locator(f"[data-block={json.dumps(name)}]")


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def port(page, name, side, own):
    return middle(block(page, name).locator(f"[data-{side}={json.dumps(own)}]"))


def on_wire(page, name, own):
    """Give a point of the wire that leaves an output."""
    x, y = port(page, name, "output", own)
    return x + 17, y


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def add(page, typed, name, at):
    page.locator(".react-flow").wait_for()
    page.mouse.click(*at)
    page.keyboard.press(typed[0])
    page.get_by_label("Add a block").fill(typed)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Name", exact=True)).to_have_value(name)


def select(page, name):
    block(page, name).locator(".type").click()
    expect(page.get_by_label("Name", exact=True)).to_have_value(name)


def fill(page, field, text):
    page.get_by_label(field, exact=True).fill(text)
    page.get_by_label(field, exact=True).blur()


def legend(page, caption):
    return page.locator(".plot li", has_text=caption).locator("output")


def has_run(page, samples):
    expect(page.get_by_role("status").first).to_contain_text(f"{samples:,} samples in")


def saved(page, path):
    expect(page.get_by_role("navigation")).to_contain_text("not saved")
    is_new = not path.exists()
    button(page, "Save").click()
    if is_new:
        page.get_by_label("File name").fill(path.stem)
        page.keyboard.press("Enter")
    expect(page.get_by_text("saved", exact=True)).to_be_visible()
    return json.loads(path.read_text())


def write(path, blocks, wires, **settings):
    path.write_text(json.dumps({"version": 2, **settings, "blocks": blocks, "wires": wires}))
    return path


def test_a_diagram_is_drawn_from_nothing_and_saved(open_page, folder):
    page = open_page()
    page.get_by_role("button", name="An empty diagram").click()
    fill(page, "steps", "20")
    add(page, "const", "constant", (330, 150))
    fill(page, "value", "3")
    add(page, "scope", "scope", (900, 150))
    expect(page.get_by_role("tab", name="Faults")).to_contain_text("1")
    drag(page, port(page, "constant", "output", "y"), middle(block(page, "scope")))
    expect(legend(page, "constant")).to_have_text("3")

    x, y = on_wire(page, "constant", "y")
    canvas = page.locator(".react-flow").bounding_box()
    target = {"x": x + 200 - canvas["x"], "y": y - canvas["y"]}
    button(page, "Gain").drag_to(page.locator(".react-flow"), target_position=target)
    fill(page, "gain", "-2")
    expect(legend(page, "gain")).to_have_text("\N{MINUS SIGN}6")

    drag(page, on_wire(page, "constant", "y"), (600, 330))  # a branch, to a block that is new
    page.get_by_label("Add a block").fill("delay")
    page.keyboard.press("Enter")
    fill(page, "samples", "1")
    expect(page.get_by_label("Input u")).to_have_value("constant.y")
    saved(page, folder / "mine.json")
    result = bi.simulate(bi.Diagram.load(folder / "mine.json"))
    assert result["gain.y"].tolist() == [-6] * 20
    assert result["delay.y"].tolist() == [0] + [3] * 19


def test_a_changed_parameter_changes_the_plot_and_one_line_of_the_file(open_page, arx):
    before, page = arx.read_text(), open_page(arx)
    expect(legend(page, "b1")).to_contain_text("1.026")
    select(page, "plant")
    fill(page, "B", "0 2 0.5")
    expect(legend(page, "b1")).to_contain_text("2.026")
    saved(page, arx)
    assert arx.read_text() == before.replace("[0, 1, 0.5]", "[0, 2, 0.5]")

    button(page, "Tune B").click()
    page.get_by_label("B [1] slider").fill("3")
    expect(legend(page, "b1")).to_contain_text("3.026")
    button(page, "Undo").click()
    expect(legend(page, "b1")).to_contain_text("2.026")


def test_blocks_are_moved_renamed_copied_and_deleted(open_page, arx):
    page = open_page(arx)
    has_run(page, 300)
    x, y = middle(block(page, "e"))
    drag(page, (x, y), (x, y + 90))
    layout = saved(page, arx)["layout"]
    assert layout["e"][1] > layout["plant"][1] + 48
    expect(page.locator(".wire.loose")).to_have_count(0)

    select(page, "plant")
    page.keyboard.press("F2")
    page.keyboard.type("motor\n")
    block(page, "motor").wait_for()
    block(page, "e").click(modifiers=["Shift"])
    expect(page.get_by_text("2 blocks")).to_be_visible()
    page.keyboard.press("Control+c")
    page.keyboard.press("Control+v")
    block(page, "motor2").wait_for()
    wires = saved(page, arx)["wires"]
    assert ["motor", "est.y"] in wires
    assert ["e2", "motor2.e"] in wires

    page.keyboard.press("Delete")
    expect(page.locator("[data-block]")).to_have_count(6)
    page.keyboard.press("Control+z")
    expect(page.locator("[data-block]")).to_have_count(8)
    page.keyboard.press("Control+Shift+z")
    button(page, "Tidy").click()
    assert list(saved(page, arx)["layout"]) == ["u", "e", "motor", "est", "Output", "Estimates"]


def test_a_wire_is_plotted_and_zoomed_and_the_results_are_downloaded(open_page, arx):
    page = open_page(arx)
    has_run(page, 300)
    page.mouse.click(*on_wire(page, "e", "y"))
    result = bi.simulate(bi.Diagram.load(arx))
    noise = result["e.y"]
    expect(legend(page, "e.y")).to_contain_text(f"{abs(noise[-1]):.4g}")
    x, y = middle(page.locator(".u-over").first)
    drag(page, (x - 30, y), (x + 30, y))
    page.mouse.move(0, 0)
    expect(page.locator(".plot").last).to_contain_text(re.compile(r"at 1\d(\.\d)? s"))
    button(page, "Show all").click()
    expect(page.locator(".plot").last).to_contain_text("at 29.9 s")

    select(page, "est")
    button(page, "Estimates and verdict").click()
    expect(page.locator(".verdict")).to_have_text(bi.validate(result).verdict)
    with page.expect_download() as report:
        button(page, "Report").click()
    assert "RecursiveARX" in report.value.path().read_text()
    with page.expect_download() as data:
        button(page, "Data").click()
    table = bi.read_log(data.value.path().rename(arx.with_name("data.csv")))
    np.testing.assert_allclose(table["e.y"], noise)


def test_a_subsystem_is_entered_edited_and_exported(open_page, folder):
    blocks = {"u": {"type": "Inport"}, "y": {"type": "Outport"}}
    page = open_page(path := write(folder / "part.json", blocks, [["u", "y"]]))
    with page.expect_download() as project:
        button(page, "C").click()
    assert any(name.endswith(".c") for name in zipfile.ZipFile(project.value.path()).namelist())
    add(page, "subsys", "subsystem", (600, 400))
    page.get_by_label("Input u").select_option("u.y")
    block(page, "subsystem").dblclick()
    expect(page.get_by_role("navigation")).to_contain_text("subsystem")
    add(page, "const", "constant", (600, 400))
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    block(page, "subsystem").wait_for()
    assert "constant" in saved(page, path)["blocks"]["subsystem"]["diagram"]["blocks"]


def test_a_log_and_its_columns_are_picked_by_name(open_page, folder):
    (folder / "rig.csv").write_text("Time;Valve;Flow\n0;1,5;7\n1;2,5;8\n2;3,5;9,25\n")
    page = open_page(folder / "new.json")
    add(page, "fromfile", "fromfile", (400, 200))
    button(page, "rig.csv").click()
    button(page, "Flow").click()
    expect(button(page, "Flow")).to_have_attribute("aria-pressed", "true")
    button(page, "y").click()
    expect(legend(page, "")).to_have_text("9.25")


def test_a_live_run_is_tuned_as_it_goes(open_page, folder):
    blocks = {"c": {"type": "Constant", "value": 1}, "scope": {"type": "Scope"}}
    page = open_page(write(folder / "live.json", blocks, [["c", "scope"]], dt=0.01))
    button(page, "Live").click()
    expect(page.get_by_role("status").first).to_contain_text("Live")
    select(page, "c")
    fill(page, "value", "7")
    expect(legend(page, "c")).to_have_text("7")
    button(page, "Stop").click()
    expect(page.get_by_role("status").first).to_contain_text("Live run stopped after")
    with page.expect_download() as data:
        button(page, "Data").click()
    values = bi.read_log(data.value.path().rename(folder / "data.csv"))["c.y"]
    assert tuple(values.iloc[[0, -1]]) == (1, 7)


def test_faults_and_a_diverging_run_leave_the_editor_usable(open_page, arx):
    page = open_page(arx)
    select(page, "est")
    fill(page, "na", "-1")
    expect(page.get_by_label("na", exact=True)).to_have_attribute("aria-invalid", "true")
    expect(block(page, "est")).to_have_class(re.compile("faulty"))
    assert saved(page, arx)["blocks"]["est"]["na"] == -1
    fill(page, "na", "2")
    select(page, "plant")
    fill(page, "A", "[1 -0.5")
    select(page, "est")
    expect(page.get_by_role("alert")).to_contain_text("a bracket is never closed")
    select(page, "plant")
    expect(page.get_by_label("A", exact=True)).to_have_value("[1 -0.5")
    fill(page, "A", "1, -1e4")
    expect(page.get_by_role("alert")).to_contain_text("plant")
    fill(page, "A", "1, -0.5")
    expect(page.get_by_role("alert")).to_have_count(0)
    has_run(page, 300)


def test_a_broken_file_gives_its_line_and_stays_as_it_is(open_page, folder):
    (folder / "broken.json").write_text(text := '{"version": 2,\n"blocks": {]}')
    page = open_page(folder / "broken.json")
    expect(page.get_by_role("alert")).to_contain_text("line 2")
    page.get_by_role("button", name="identify_arx").click()
    has_run(page, 300)
    assert (folder / "broken.json").read_text() == text


def test_no_edit_and_no_change_on_disk_is_lost(open_page, arx):
    page = open_page(arx)
    fill(page, "steps", "123")
    has_run(page, 123)
    page.reload()
    expect(page.get_by_label("steps", exact=True)).to_have_value("123")

    arx.write_text(theirs := arx.read_text().replace("300", "77"))
    page = open_page(arx)  # another server, which has only the draft to go by
    expect(page.get_by_label("steps", exact=True)).to_have_value("123")
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("has changed since it was opened")
    page.keyboard.press("Escape")
    assert arx.read_text() == theirs
    button(page, "Load it").click()
    has_run(page, 77)


def test_names_and_labels_stay_text(open_page, folder):
    text = "a<img src=x onerror=alert(1)>"
    blocks = {text: {"type": "Constant", "value": 1}, "scope": {"type": "Scope", "title": text}}
    page = open_page(write(folder / "text.json", blocks, [[text, "scope"]]))
    expect(page.locator(".plot figcaption")).to_contain_text(text)
    select(page, text)
    page.get_by_role("tab", name="Estimates").click()
    expect(page.get_by_text("The diagram has no estimator.")).to_be_visible()
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_plots_of_another_diagram_are_never_shown_as_current(open_page, browser, arx):
    page = open_page(arx)
    has_run(page, 300)
    with browser.new_page() as other:
        other.goto(page.url)
        fill(other, "steps", "50")
        has_run(other, 50)
    page.evaluate("dispatchEvent(new Event('focus'))")
    has_run(page, 50)
    page.keyboard.press("Control+a")
    page.keyboard.press("Delete")
    expect(page.get_by_role("status").first).to_contain_text("before your last edit")
    button(page, "Data").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed since its last run")
