import re

import jax
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from playwright.sync_api import expect

import explorer
from explorer.base import units
from tests.browser.live import open_tab

MESH = AbstractMesh((2, 2), ("data", "model"), (AxisType.Auto,) * 2)


def sums(count):
    """One device's part of a program: an all-gather that sends three parts of 4 kB, and sums of 400 B in pairs."""
    pairs = "replica_groups={{0,1},{2,3}}, channel_id=2, use_global_device_ids=true, to_apply=add"
    lines = [f"s{k + 1} = f32[100] all-reduce(s{k}), {pairs}" for k in range(count)]
    return f"""HloModule step, is_scheduled=true, num_partitions=4
    add {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }}
    ENTRY main_spmd {{
      x = f32[1000] parameter(0), sharding={{devices=[4]<=[4]}}
      s0 = f32[100] parameter(1)
      all = f32[4000] all-gather(x), dimensions={{0}}, replica_groups={{{{0,1,2,3}}}}, channel_id=1, use_global_device_ids=true
      {"  ".join(lines)}
      ROOT both = (f32[4000], f32[100]) tuple(all, s{count})
    }}"""  # noqa: E501


def test_a_report_lists_the_collectives_and_estimates_for_another_link(page, visit, tmp_path):
    explorer.explore(sums(120)).save(tmp_path / "report.html")
    visit(tmp_path / "report.html")
    sheet = open_tab(page, "Communication")
    rows = sheet.locator("tbody tr")
    expect(sheet.locator(".headline")).to_contain_text("60 kB sent by each of 4 devices in a run · 121 collectives")
    expect(sheet.get_by_role("group", name="By kind")).to_contain_text("all-reduce48 kBall-gather12 kB")
    expect(rows).to_have_count(100)
    sheet.get_by_label("Link speed").fill("0.001")
    expect(rows.first).to_have_text(re.compile("all.*all-gather.*412 kB1≈ 12 ms"))
    expect(sheet.locator(".headline")).to_contain_text("60 ms estimated")
    expect(sheet.get_by_label("Link speed")).to_be_focused()

    page.locator(".drawing .search input").fill("name:s120")
    page.keyboard.press("Enter")
    expect(sheet.locator("tr.lit .link")).to_have_text("s120")
    sheet.get_by_role("button", name="all-gather 12 kB").click()
    expect(rows).to_have_count(1)
    rows.first.locator("[data-column=Bytes]").click()
    expect(page.locator(".node.lit.sends")).to_contain_text("over groups of 4")

    expect(open_tab(page, "Memory")).to_contain_text("on each of 4 devices")


def test_a_program_of_one_device_has_no_such_tab_and_no_words_on_devices(page, live):
    live(explorer.explore("x = f32[8] parameter(0)  y = exponential(x)", target="cpu"))
    page.locator(".node[data-name=y]").first.click()
    expect(page.locator(".tab-bar")).to_have_attribute("aria-busy", "false")
    expect(page.locator(".tab-groups")).not_to_contain_text("Communication")
    expect(page.locator(".status")).to_contain_text("8 FLOP")
    expect(page.locator(".status")).not_to_contain_text(re.compile("device|whole"))


def layer(x, w):
    h = jax.numpy.tanh(x)
    return h @ w


@pytest.mark.slow
def test_a_row_leads_to_the_python_and_an_op_shows_its_sharding(page, live):
    specs = [((64, 32), P("data", "model")), ((32, 16), P("model"))]
    shapes = [jax.ShapeDtypeStruct(shape, np.float32, sharding=NamedSharding(MESH, spec)) for shape, spec in specs]
    live(trace := explorer.explore(layer, *shapes))
    (summed,) = trace.collectives()
    sheet = open_tab(page, "Communication")
    expect(sheet.get_by_role("group", name="By axis")).to_contain_text(f"model{units.size(32 * 16 * 4)}")
    sheet.get_by_role("button", name=summed.name, exact=True).click()
    expect(page.locator(".node.lit.sends")).to_contain_text("over model")
    expect(page.locator("[data-stage=python] .lit")).to_contain_text("h @ w")

    node = page.locator(".node", has_text='P("data", "model")', has=page.get_by_text("of [64,32]")).last
    page.locator("[data-stage=python]").get_by_text("tanh").click()
    expect(sheet.locator("tr.lit")).to_have_count(0)
    expect(page.locator(".drawing")).to_have_attribute("data-state", "drawn")
    node.hover()
    expect(page.locator(".tip .sharding")).to_contain_text("Wholef32[64,32]On one devicef32[32,16]")
    node.click()
    expect(page.locator(".status")).to_contain_text("512 FLOPon each of 4 devices")
    page.locator(".status .spec").click()
    expect(page.locator(".status .sharding tr")).to_have_text(["dim 0 ↓ dim 1 →0:1616:32", "0:3201", "32:6423"])

    trace.profile()
    sheet = open_tab(page, "Time")
    expect(sheet.locator(".timing-head")).to_contain_text("on each of 4 devices")
    expect(sheet.locator("figcaption")).to_contain_text("Not drawn: 1 collective")
    expect(sheet.locator(f'.point[data-kernel="{summed.name}"]')).to_have_count(0)
