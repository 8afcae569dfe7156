import dataclasses

from playwright.sync_api import expect

import explorer
from tests.browser.live import open_tab

SUM = "x = f32[8,16] parameter(0)\ny = tanh(x)\nz = add(y, x)"


def test_a_view_that_is_replaced_keeps_its_panes_tab_and_selection(page, live):
    trace = explorer.explore(SUM, target="cpu")
    unfused = explorer.explore(SUM, target="cpu", fusion=False)._exploration
    trace._exploration.switched = lambda: dataclasses.replace(unfused, other=trace._exploration.other)
    live(trace)
    page.locator(".node[data-opcode=tanh]").click()
    page.get_by_role("button", name="Loops").click()
    rows = open_tab(page, "Kernels").locator("tbody tr")
    expect(rows).to_have_count(1)
    page.get_by_label("Compiler", exact=True).select_option("xla")
    expect(rows).to_have_count(2)
    expect(page.locator(".node.lit")).to_have_attribute("data-opcode", "tanh")
    expect(page.locator("[data-stage=loops] .cm-line.lit").first).to_be_visible()
