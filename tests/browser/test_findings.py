import numpy as np
import pytest
from playwright.sync_api import expect

import explorer
from tests.browser.live import open_tab

pytestmark = pytest.mark.slow


def append(cache, row):
    doubled = 2 * row
    return cache.at[3].set(doubled)


@pytest.fixture(scope="module")
def trace():
    pytest.importorskip("jax")
    return explorer.explore(append, np.ones((1024, 1024), "float32"), np.ones(1024, "float32"))


def test_a_finding_leads_from_its_mark_to_its_op_and_to_a_measured_gain(page, live, trace):
    live(trace)
    open_tab(page, "Memory")
    expect(page.locator(".findings-figure")).to_have_text("1 finding")
    page.locator(".finding-gutter .finding-mark").click()
    expect(page.locator(".cm-line.chosen")).to_contain_text("cache.at[3]")
    row = page.get_by_role("list", name="Findings").get_by_role("listitem")
    expect(row).to_contain_text("4.19 MB of peak memory")
    expect(row.locator("code").nth(1)).to_have_text("donate_argnums=0")
    row.get_by_role("button", name="cache.1").click()
    expect(page.locator(".status")).to_contain_text("parameter")
    row.get_by_role("button", name="Try it").press("Enter")
    memory, time = (page.locator(".remedy-outcome tbody tr").nth(k) for k in range(2))
    expect(memory).to_contain_text("4.19 MB (50%), as planned4.19 MB, estimated")
    expect(time).to_contain_text("measured")
    expect(open_tab(page, "Summary").locator(".findings")).to_have_text("Nothing stands out.")
    expect(page.locator(".findings-figure")).to_be_hidden()
    expect(page.locator(".finding-gutter .finding-mark")).to_have_count(0)


def test_a_report_has_the_findings_but_cannot_try_them(page, visit, trace, tmp_path):
    trace.save(tmp_path / "report.html", source=False)
    visit(tmp_path / "report.html")
    page.locator(".findings-figure").click()
    expect(page.locator(".findings li")).to_contain_text(trace.findings()[0].source)
    expect(page.get_by_role("button", name="Try it")).to_have_count(0)
