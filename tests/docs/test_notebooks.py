"""The notebooks run."""

import nbformat
import pytest
from nbclient import NotebookClient

import explorer
from tests.docs.pages import ROOT

LAST_CELLS = {
    "17-sharding-a-model": """
rows, (reduced,) = TOKENS // 2, mended.collectives()
assert (gather.kind, gather.axes, gather.inserted) == ("all-gather", ["model"], True)
assert gather.bytes == 3 * 4 * rows * HIDDEN // 4
assert (reduced.kind, reduced.bytes) == ("all-reduce", 2 * 3 * 4 * rows * WIDTH // 4)
assert chosen.mesh == {"data": 16, "model": 16} and large.summary().devices == 256
"""
}
"""What must hold at a notebook's end."""


@pytest.mark.jupyter
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook_runs(path, tmp_path):
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(LAST_CELLS.get(path.stem, "")))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": str(tmp_path)}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert outputs
    assert not [output for output in outputs if output.output_type == "error"]


@pytest.mark.xla_gpu
def test_the_uncoalesced_read_is_found_in_xlas_kernel_and_mended():
    cells = nbformat.read(ROOT / "notebooks/14-uncoalesced-read.ipynb", 4).cells
    names = {}
    for number, cell in enumerate(cell for cell in cells if cell.cell_type == "code"):
        exec(compile(cell.source, f"step{number}.py", "exec"), names)
    found, worst, mended, gain = (names[name] for name in ("found", "worst", "mended", "gain"))
    assert names["gpu"]["compiler"] == "xla" and found.agrees and found.kernels[0].sector_efficiency < 1 / 4
    assert (worst.source, worst.kind, worst.sector_efficiency) == ("step1.py:2", "read", 1 / 8)
    assert worst.array.startswith("weights") and worst.op.startswith("gather")
    ptx = next(stage for stage in names["before"].stages if stage.kind == "ptx")
    assert ptx.lines[worst.line - 1].text.split() == worst.ptx.split() and worst.ptx.startswith("ld.global")
    assert names["unchanged"].a.sectors == names["unchanged"].b.sectors
    assert mended.agrees and not mended.accesses and len(mended.kernels) == 2
    assert gain.a.sectors > 3 * gain.b.sectors > 3 * names["best"].b.sectors


@pytest.mark.slow
def test_the_watched_scripts_recompile_and_slow_line_are_found_and_mended():
    pytest.importorskip("jax")
    names = {}
    for cell in nbformat.read(ROOT / "notebooks/16-watching-a-script.ipynb", 4).cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
    before, after = (explorer.programs(names[run]) for run in ("before", "after"))
    assert [bool(row.recompiled and "static argument `rate`" in row.recompiled) for row in before] == [
        False,
        True,
        True,
    ]
    assert [(row.name, row.recompiled, row.runs) for row in after] == [("train_step", None, 12)]
    assert "one_hot" in names["script"].splitlines()[11 - 1]
    assert any(line.startswith("train.py:11") for line in names["comparison"].kernel_times().by_line)
    assert names["slow"].summary().flops > 20 * explorer.explore(names["after"]).summary().flops
