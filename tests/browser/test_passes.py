import re

import pytest
from playwright.sync_api import expect

import explorer
from explorer.view.tabs import passes
from tests.answers.test_passes import PROGRAM
from tests.browser.live import open_tab


@pytest.fixture(scope="module")
def trace():
    return explorer.explore(PROGRAM, target="cpu")


def press(place, name):
    place.get_by_role("button", name=name, exact=True).first.click()


def test_where_did_my_op_go(page, live, trace):
    live(trace)
    sheet = open_tab(page, "Passes")
    rows = sheet.locator(".passes tbody tr")
    expect(rows).to_have_count(4)
    page.locator(".node[data-name=twice]").click()
    expect(sheet.locator("li").first).to_contain_text(re.compile(r"cse\s*Replaced twice \(tanh\) by once"))
    expect(sheet.locator("tr.lit")).to_have_text([re.compile("^cse"), re.compile("^fusion")])

    press(sheet, "simplify")
    page.keyboard.press("ArrowDown")
    expect(page.locator("[data-stage=cse] .removed.lit").first).to_contain_text("twice = f32[64,256] tanh(x)")
    page.locator(".diff-line", has_text="parameter(0)").click()
    expect(page.locator(".node.lit")).to_have_attribute("data-name", "x")

    sheet.get_by_label("Unchanged passes").check()
    expect(rows).to_have_count(len(trace.passes(unchanged=True)))


def test_a_report_has_llvms_passes_remarks_and_control_flow(page, visit, trace, tmp_path):
    trace.save(tmp_path / "report.html")
    visit(tmp_path / "report.html")
    sheet = open_tab(page, "Passes")
    press(sheet, "LLVM")
    expect(sheet).to_contain_text("They say most at llvm_level=2 or 3")
    press(sheet, "InstCombinePass")
    pane = page.locator(".pane").last
    expect(pane).to_contain_text("InstCombinePass on fusion")
    expect(pane.locator(".diff-line.added").first).to_be_visible()

    press(sheet, "Show on their lines")
    expect(pane.locator(".cm-line:has-text('define void') ~ .line-note").first).to_be_visible()
    expect(pane.locator(".line-note", has_text="stack bytes").first).to_be_attached()

    press(pane, "CFG")
    page.locator(".node[data-name=once]").click()
    block = pane.locator(".node.lit", has_text="once").first
    name = block.get_attribute("data-name")
    block.dblclick()
    expect(pane.locator(".cm-line", has_text=f"{name}:")).to_be_in_viewport()


def test_a_large_report_says_that_it_holds_only_opened_kernels(page, visit, tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "_FEW_KERNELS", 1)
    trace = explorer.explore("x = f32[8] parameter(0)\ny = negate(x)\nz = abs(y)", target="cpu", fusion=False)
    opened = trace.kernels[1].name
    trace.passes(opened)
    trace.save(tmp_path / "report.html")
    visit(tmp_path / "report.html")
    sheet = open_tab(page, "Passes")
    press(sheet, "LLVM")
    expect(sheet).to_contain_text("only for the kernels that were opened")
    sheet.get_by_label("Kernel to watch").select_option(opened)
    expect(sheet.locator(".passes")).to_contain_text("Instruction Selection")


def test_xlas_ir_has_a_control_flow_graph(page, live):
    pytest.importorskip("jax")
    live(explorer.explore("x = s32[64,100] parameter(0)\nROOT y = negate(x)", compiler="xla"))
    sheet = open_tab(page, "Passes")
    press(sheet, "LLVM")
    press(sheet, "Show what they did together")
    pane = page.locator("[data-stage=llvm-optimised]")
    expect(pane.locator(".diff-line.added").first).to_be_visible()
    press(pane, "CFG")
    expect(pane.locator(".edge").first).to_be_attached()
    pane.locator(".node").first.click()
    expect(page.locator(".status")).to_contain_text("negate")
