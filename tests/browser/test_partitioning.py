"""The stages before and after partitioning, in the strip."""

from playwright.sync_api import expect

import explorer
from tests.answers.test_sharding import layers, shaped


def test_a_collective_leads_to_the_product_that_needs_it(page, live):
    live(explorer.explore(layers, shaped("data"), [shaped(None, "model"), shaped("model")]))
    page.locator(".strip").get_by_role("button", name="Partitioned").click()
    page.locator("[data-stage=spmd-partitioning]").get_by_role("button", name="Text").click()
    page.locator("[data-stage=spmd-partitioning] .cm-line", has_text="all-reduce(").click()
    page.locator(".strip").get_by_role("button", name="Sharded").click()
    expect(page.locator("[data-stage=shardy-xla] .node.lit").first).to_be_visible()
    page.locator("[data-stage=shardy-xla]").get_by_role("button", name="Text").click()
    product = page.locator("[data-stage=shardy-xla] .cm-line.lit", has_text=" dot(")
    expect(product).to_have_count(1)
    expect(product).to_contain_text("tanh")  # the second layer's
