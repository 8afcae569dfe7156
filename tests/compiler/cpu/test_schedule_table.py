"""A back end finds its schedules in its folder."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import explorer
from explorer.compiler.cpu import backend, schedules
from explorer.compiler.gpu import schedules as gpu_schedules
from explorer.compiler.lower.schedule import ScheduleTable
from explorer.compiler.plan.heroes import HEROES


@pytest.fixture
def one_more_file(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("short_loop.py"), tmp_path)
    monkeypatch.setattr(schedules, "__path__", [*schedules.__path__, str(tmp_path)])
    monkeypatch.setattr(backend, "_SCHEDULES", ScheduleTable(schedules))
    yield
    del sys.modules[f"{schedules.__name__}.short_loop"]


@pytest.mark.parametrize(("size", "summary"), [(3, "written out: 3 elements"), (30, "loop: 1 task")])
def test_a_new_schedule_is_one_file(one_more_file, size, summary):
    program = explorer.compile(f"ENTRY e {{\n x = f32[{size}] parameter(0)\n ROOT y = negate(x)\n}}", target="cpu")
    x = np.arange(size, dtype=np.float32)
    np.testing.assert_array_equal(program(x), -x)
    assert program.trace.kernels[0].schedules["cpu"].startswith(summary)


@pytest.mark.parametrize("package", [schedules, gpu_schedules])
def test_each_pattern_has_one_schedule_to_fall_back_on(package):
    last_resorts = [candidate for candidate in ScheduleTable(package).candidates if candidate.precedence == 0]
    patterns = [pattern for candidate in last_resorts for pattern in candidate.patterns]
    assert sorted(patterns) == sorted(["loop", "rows", "split", *HEROES])
