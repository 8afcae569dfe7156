"""What import-linter cannot say about the package's shape."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import grimp

import explorer
from tools.import_circles import NoCircles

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


def test_no_two_classes_share_a_name():
    nodes = (node for file in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(file.read_text())))
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_contract_finds_each_circle():
    graph, contract = grimp.ImportGraph(), NoCircles("circles", {}, {})
    for importer, imported in ("ab", "bc", "cd", "de"):
        graph.add_import(importer=importer, imported=imported)
    assert contract.check(graph, verbose=False).kept
    for importer, imported in ("ca", "ed"):
        graph.add_import(importer=importer, imported=imported)
    check = contract.check(graph, verbose=False)
    assert not check.kept and check.metadata["circles"] == [["a", "b", "c"], ["d", "e"]]
