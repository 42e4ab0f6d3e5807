"""Takes the picture of the editor for these pages: python -m docs.editor_picture"""

from benchmarks.editor import page_of, readme_diagram

with page_of(readme_diagram(), device_scale_factor=1.5) as page:
    page.locator(".plot").first.wait_for()
    page.get_by_label("Block est", exact=True).click()
    page.get_by_role("button", name="Tune forgetting").click()
    page.mouse.move(0, 0)
    page.screenshot(path="docs/editor.png")
