import jax
import pytest
from playwright.sync_api import expect

import explorer
from tests.browser.live import open_tab
from tests.xla.meshes.programs import layer, mesh_of, shape


@pytest.mark.slow
def test_the_mesh_is_changed_swept_and_compared(page, live):
    mesh = mesh_of(17, 17)
    x, w = shape(289, 34, on=mesh, spec=["data"]), shape(34, 34, on=mesh, spec=[None, "model"])
    live(explorer.explore(jax.grad(lambda w, x: layer(x, w).sum()), w, x))
    sheet = open_tab(page, "What if")
    sheet.get_by_label("model", exact=True).fill("3")
    expect(sheet.locator("output")).to_have_text("51 devices")
    sheet.get_by_label("model", exact=True).press("Enter")
    expect(sheet.locator(".mesh").get_by_role("alert")).to_contain_text("34, which model=3 does not divide")

    sheet.get_by_role("button", name="Plot").click()
    rows = sheet.locator(".mesh tbody tr")
    sent = [2 * 288 * 4 * 34 * 34 / 289, 2 * 16 * 4 * 34 * 2 / 17]  # the all-reduce of a device's part of the gradient
    expect(rows).to_contain_text([f"{sent[0] / 1000:.2f} kB", f"{sent[1]:.0f} B", "model=289 does not divide"])
    expect(sheet.locator(".meshes .point")).to_have_count(2)

    sheet.get_by_role("button", name="289 × 1").press("Enter")
    expect(sheet.locator(".effect")).to_contain_text(f"{sent[1]:.0f} B sent on data=17, model=17, to")
    expect(sheet.locator(".mesh tr.lit")).to_contain_text("289 × 1")
    expect(sheet.get_by_role("button", name="289 × 1")).to_be_focused()
    expect(sheet.get_by_label("data", exact=True)).to_have_value("289")
    sides = open_tab(page, "Compare").locator(".sides tr")
    expect(sides).to_contain_text(["Sent", f"{sent[1]:.0f} B", "data=289, model=1"])
