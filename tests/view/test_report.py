import base64
import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest

import explorer
from explorer.view import assets, report
from tests.views import documents_of

SOFTMAX = Path(__file__).parents[2] / "benchmarks/workloads/softmax.hlo"
WEIGHTS = ", ".join(str(n + 0.125) for n in range(7000, 7400))


def contents(trace, **keywords):
    """All of a report's documents, but for the viewer's own."""
    page = report.render(documents_of(trace), **keywords)
    packed = json.loads(re.search(r'id="documents">(.*?)</script>', page)[1])
    return {
        key: entry.get("error") or gzip.decompress(base64.b64decode(entry["data"])).decode()
        for key, entry in packed.items()
        if key not in assets.FETCHED
    }


def holders(documents, text):
    return [key for key, document in documents.items() if text in document]


@pytest.fixture
def private(tmp_path):
    (file := tmp_path / "model.py").write_text("y = secret_formula(x)\n")
    text = f"""x = f32[400] parameter(0)
    w = f32[400] constant({{{WEIGHTS}}})
    ROOT y = add(x, w), metadata={{op_name="f/add" source_file="{file}" source_line=1}}"""
    return explorer.explore(text, target="cpu", fusion=False)


def test_paths_values_and_source_stay_out_unless_asked_for(private, tmp_path):
    plain = contents(private)
    assert holders(plain, "model.py")
    assert not [key for text in (tmp_path.name, "secret_formula", "7399.125") for key in holders(plain, text)]
    full = contents(private, source=True, values=True, paths=True)
    assert all(holders(full, text) for text in (tmp_path.name, "secret_formula", "7399.125"))


def test_a_functions_source_is_in_unless_refused():
    jnp = pytest.importorskip("jax.numpy")

    def formula(x):
        return jnp.tanh(x) + 1  # a remark of the author's

    trace = explorer.explore(formula, np.ones(8, np.float32))
    default = contents(trace)
    assert holders(default, "a remark of the author")
    assert not holders(default, str(Path(__file__).parent))
    assert not holders(contents(trace, source=False), "a remark of the author")


def test_a_report_names_its_machine_versions_and_options(private):
    about = json.loads(contents(private)["about"])
    assert about["options"] == {"fusion": "False"} and "llvmlite" in about["versions"] and "cores" in about["machine"]


def test_a_softmax_report_is_small_and_carries_the_notices():
    page = report.render(documents_of(explorer.explore(SOFTMAX)))
    assert len(page.encode()) < 1_500_000
    assert all(name in page[:1000] for name in ("Graphviz", "Expat", "@viz-js/viz", "@codemirror/view"))
    notices = assets.script(assets.NOTICES)
    assert "Eclipse Public License" in notices and "Marijn Haverbeke" in notices


def test_long_llvm_ir_loses_its_debug_locations_and_keeps_its_links(private, monkeypatch):
    key = f"text/{[stage.name for stage in private.stages].index('llvm')}"
    whole = contents(private)[key]
    monkeypatch.setattr(report, "_LONGEST_WITH_DEBUG_RECORDS", 0)
    cut = contents(private)
    assert "DILocation" in whole and "DILocation" not in cut[key] and "debug locations" in cut["about"]
    assert [line[1:] for line in json.loads(cut[key])["lines"]] == [line[1:] for line in json.loads(whole)["lines"]]
