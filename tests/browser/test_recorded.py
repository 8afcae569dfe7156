"""A profile's times in the view."""

import re

import pytest
from playwright.sync_api import expect

import explorer
from tests.answers.recorded_step import on_gpus
from tests.browser.live import open_tab
from tests.xla.profiles.recorded import cpu_profile  # noqa: F401

pytestmark = pytest.mark.slow
WHERE = "recorded on NVIDIA A100-SXM4-80GB, over 3 runs on 2 devices"


def test_a_report_shows_the_recorded_times_at_once(page, visit, tmp_path):
    explorer.explore(on_gpus(tmp_path / "a.xplane.pb")).save(tmp_path / "report.html")
    visit(tmp_path / "report.html")
    expect(page.locator(".recorded-figure")).to_have_text("350 µs recorded")
    expect(page.locator(".run-figure")).to_be_hidden()
    expect(page.locator(".heat-chip b").first).to_have_text("Recorded")
    expect(page.locator("[data-stage=python] .heat-gutter .heat:visible")).to_contain_text(["20 µs", "240 µs", "30 µs"])
    expect(page.locator(".legend")).to_contain_text("Time, recorded")
    expect(page.locator(".summary")).to_contain_text(f"350 µs in kernels, {WHERE}")

    sheet = open_tab(page, "Time")
    expect(page.locator(".last-run")).to_contain_text(f"350 µs median, {WHERE}")
    expect(sheet.locator(".timed tbody tr").first).to_contain_text(re.compile("exact.*200 µs.*55%compute"))
    expect(sheet.locator("figcaption")).to_contain_text(re.compile("312 TFLOP/s in bf16, 156 TFLOP/s in tf32.*maker's"))
    sheet.get_by_role("button", name="all-reduce-start").click()
    expect(sheet.locator("tr.lit .of-peak")).to_have_text("communication")
    expect(page.locator(".status")).to_contain_text("Recorded: 60 µs")


def test_a_run_here_stands_beside_the_recorded_times(page, live, cpu_profile):  # noqa: F811
    live(explorer.explore(cpu_profile.function, *cpu_profile.arguments, times=cpu_profile.folder))
    figure, sheet = page.locator(".recorded-figure"), open_tab(page, "Time")
    expect(sheet.locator(".timing-head")).to_contain_text("recorded on a CPU")
    recorded, table = figure.inner_text(), sheet.locator(".timed").text_content()
    page.get_by_role("button", name="Run it here").click()
    expect(page.locator(".run-figure")).to_contain_text("here ✓")
    expect(figure).to_have_text(recorded)
    sheet.get_by_role("button", name="Run here").click()
    expect(sheet.locator(".timing-head")).to_contain_text("measured on cpu")
    sheet.get_by_role("button", name="Recorded", exact=True).click()
    expect(sheet.locator(".timed")).to_have_text(table)
