"""How soon the editor's page shows an edit. It needs chromium, and the page built."""

import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from playwright.sync_api import Page, sync_playwright

from benchmarks.timing import ROOT, header, row
from blockident.editor.launch import new_session, serving

REPEATS = 9
# It presses a key, and gives the milliseconds until a change in a part of the page has been drawn.
STOPWATCH = """async ([key, part]) => {
  const frame = () => new Promise(requestAnimationFrame);
  const look = () => [...document.querySelectorAll(part)].map((own) => own.outerHTML).join();
  const [before, began] = [look(), performance.now()];
  document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  while (look() === before || document.querySelector(".loose")) await frame();
  await frame();
  return performance.now() - began;
}"""


@contextmanager
def page_of(values: dict[str, Any], **options: Any) -> Iterator[Page]:
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("platformdirs.user_state_dir", return_value=folder),
        sync_playwright() as playwright,
    ):
        (path := Path(folder, "identify_arx.json")).write_text(json.dumps(values))
        with serving(new_session(path)) as address:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1366, "height": 768}, **options)
            page.goto(address, wait_until="commit")
            yield page


def readme_diagram() -> dict[str, Any]:
    return json.loads((ROOT / "examples" / "identify_arx.json").read_text())


def with_lags(values: dict[str, Any], count: int) -> dict[str, Any]:
    """Add a chain of lags, each of which is a loop of three blocks."""
    blocks, wires = dict(values["blocks"]), list(values["wires"])
    for i in range(count):
        total, delay, gain = f"sum{i}", f"delay{i}", f"gain{i}"
        blocks |= {
            total: {"type": "Sum"},
            delay: {"type": "UnitDelay"},
            gain: {"type": "Gain", "gain": 0.01},
        }
        wires += [[f"sum{i - 1}" if i % 8 else "u", f"{total}.u1"], [gain, f"{total}.u2"]]
        wires += [[total, delay], [delay, gain]]
    return values | {"blocks": blocks, "wires": wires}


def measure(title: str, values: dict[str, Any]) -> None:
    with page_of(values) as page:
        began = time.perf_counter()
        page.locator(".plot").first.wait_for()
        opening, changes = time.perf_counter() - began, []
        page.get_by_label("Block e", exact=True).press("Enter")
        for i in range(REPEATS):
            page.wait_for_timeout(200)
            page.get_by_label("std", exact=True).fill(f"0.{i + 1}1")
            changes.append(page.evaluate(STOPWATCH, ["Enter", ".plot output"]))
        page.get_by_label("Block e", exact=True).focus()
        keys = ["ArrowLeft", "ArrowRight"] * REPEATS
        moves = [page.evaluate(STOPWATCH, [key, ".wire .line"]) for key in keys]
    middle = statistics.median
    row(
        title,
        f"{opening:.1f}",
        f"{middle(changes):.0f}",
        f"{max(changes):.0f}",
        f"{middle(moves):.0f}",
    )


def main() -> None:
    header("Diagram", "First plot, s", "Parameter to plot, ms", "At worst", "Move to new wires, ms")
    measure("The README's", readme_diagram())
    measure("With a million samples", readme_diagram() | {"steps": 1_000_000})
    measure("With 201 blocks", with_lags(readme_diagram(), 65))
