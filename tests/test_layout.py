"""What import-linter cannot say about the package's shape."""

import subprocess
import sys
from pathlib import Path

import grimp

import explorer
from tools.import_circles import SmallCircles

PACKAGE = Path(explorer.__file__).parent


def test_few_files_lie_at_the_root():
    assert len(list(PACKAGE.glob("*.py"))) <= 4


def test_the_record_loads_no_compiler():
    code = "import sys, explorer.record.record; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    ours = [name for name in loaded if name.startswith("explorer.")]
    assert {name.split(".")[1] for name in ours} <= {"base", "system", "hlo", "record"}
    assert len(ours) <= 60  # most are HLO's, whose modules a record holds
    assert not {"llvmlite", "jax", "scipy"} & set(loaded)


def test_the_contract_on_circles_finds_one_that_is_too_large():
    graph = grimp.ImportGraph()
    for importer, imported in ("ab", "bc", "ca", "cd", "de", "ed"):
        graph.add_import(importer=importer, imported=imported)
    check = SmallCircles("circles", {}, {"most_files": "2"}).check(graph, verbose=False)
    assert not check.kept and check.metadata["circles"] == [["a", "b", "c"]]
    assert SmallCircles("circles", {}, {"most_files": "3"}).check(graph, verbose=False).kept
