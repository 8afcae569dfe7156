import subprocess
import sys

PROGRAM = """
import importlib, pkgutil, sys
from explorer import *
import explorer.view

for module in pkgutil.walk_packages(explorer.view.__path__, "explorer.view."):
    importlib.import_module(module.name)
explore("x = f32[4] parameter(0)\\nROOT y = add(x, x)", target="interpreter").save(sys.argv[1])
print(*sorted({"IPython", "anywidget", "ipywidgets", "traitlets", "explorer.jupyter"} & set(sys.modules)))
"""


def test_a_report_is_saved_with_nothing_of_jupyter_loaded(tmp_path):
    report = tmp_path / "report.html"
    done = subprocess.run([sys.executable, "-c", PROGRAM, report], capture_output=True, text=True, check=True)
    assert done.stdout.split() == [] and "HLO Explorer" in report.read_text(encoding="utf-8")
