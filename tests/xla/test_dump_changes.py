"""A dump's files are read when they are asked for, and by then another run may have written over them."""

import os

import pytest

import explorer
from explorer.base.errors import HloError
from tests.xla.test_dump import DUMP, LLVM, write
from tests.xla.test_dump_runs import START, as_it_is, dump_at, zipped

CHANGED = "has changed since the dump was opened"
OTHER_RUN = {name: text.replace("ret void", "ret VOID") if text == LLVM else text for name, text in DUMP.items()}


def llvm_of(trace):
    return next(stage for stage in trace.stages if stage.name == "llvm").text


@pytest.mark.parametrize("form", [as_it_is, zipped])
def test_what_another_run_wrote_is_neither_shown_nor_saved(tmp_path, form):
    folder = dump_at(tmp_path / "dump", DUMP, START)
    os.utime(path := form(folder), (START, START))
    trace = explorer.explore(path)
    form(write(folder, OTHER_RUN))
    trace.save(tmp_path / "trace.json")
    trace.save(tmp_path / "report.html")
    for opened in (trace, explorer.explore(tmp_path / "trace.json")):
        for stage in opened.stages:
            if stage.name in ("input", "fusion"):
                assert "ENTRY" in stage.text
            else:
                with pytest.raises(HloError, match=CHANGED):
                    assert stage.text
        with pytest.raises(HloError, match=CHANGED):
            opened.memory()
    with pytest.raises(HloError, match=CHANGED):
        trace.unfused()
    assert "ret VOID" in llvm_of(explorer.explore(path))


def test_a_file_of_another_size_is_refused_though_its_time_is_the_same(tmp_path):
    trace = explorer.explore(dump_at(tmp_path, DUMP, START, step=0))
    dump_at(tmp_path, {name: LLVM + "\n" for name in DUMP if DUMP[name] == LLVM}, START, step=0)
    with pytest.raises(HloError, match=CHANGED):
        llvm_of(trace)
