"""Input past a limit is refused, and no short text stands for endless work. `patience` only catches a hang."""

import io
import json
import os
import zipfile

import numpy as np
import pytest

import explorer
from explorer import HloError
from explorer.answers.elements.maps import ElementMap
from explorer.base.files import read_stream
from explorer.base.symbolic import variables
from explorer.compiler.stages import kernels
from explorer.hlo import metadata, unification
from explorer.jupyter.variables import uses
from explorer.record.sharing import without_literals
from explorer.system import free_memory
from explorer.xla.dump import files
from tests.inputs.past_limits import PAST_LIMITS, X, concatenation, groups, hollow, lines, prepared
from tests.inputs.trials import TRIALS, attempt, look_at, patience, saved_text
from tests.simulator.kernels import kernel
from tests.views import documents_of
from tests.xla.test_dump import DUMP, FIRST, PREFIX, write, zipped


@pytest.mark.parametrize("name", PAST_LIMITS)
def test_each_limit_is_kept(name, tmp_path, monkeypatch):
    read, source, cause = prepared(name, tmp_path)
    monkeypatch.setattr(unification, "_copy", None)  # copies are counted before any is made
    with patience(5), pytest.raises(HloError, match=cause):
        read(source)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    class Unread(io.FileIO):
        read = None

    with Unread(hollow("a.hlo")(tmp_path)) as stream, pytest.raises(HloError, match="limit of 1 GiB"):
        read_stream(stream, "it")


@pytest.mark.parametrize("trial", TRIALS)
def test_damaged_input_gives_only_hlo_errors(trial, tmp_path):
    seeds = range({"hlo": 40, "ptx": 40, "dump": 10, "saved": 10, "growth": 6}[trial])
    assert sum(attempt(trial, seed, tmp_path) for seed in seeds) > 1


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (explorer.load, "HloModule m\n" * 20_000, "expected a computation"),
        (explorer.load, "// -----\nx\n" * 30_000, "expected '='"),
        (explorer.load, "t = (f32[]) parameter(0)\ny = abs(t" + "#0" * 10_000 + ")", "nest more than 64"),
        (explorer.load, f"{X}y = abs(x) \ud800", "not UTF-8"),
        (explorer.load, f"x = f32[0,{2**62},{2**62}] constant({{}})", "larger than 2"),
        (explorer.load, "x ``` " * 30_000 + '"\\' * 30_000 + "`" * 90_000, "expected"),
        (explorer.simulate, ".version 8.0\n.pragma " + "/* " * 50_000, "never closed"),
        (explorer.simulate, ".version 8.0\n\ud800", "not UTF-8"),
    ],
    ids=range(8),
)
def test_text_is_refused_without_a_long_search(read, text, cause):
    with patience(3), pytest.raises(HloError, match=cause):
        read(text)


def test_long_strings_take_no_long_search():
    with patience(3):
        assert without_literals(line := " constant({" * 50_000) == line
        assert metadata.fields("a" * 200_000) == {}
        assert not uses("/* $N " * 50_000, "N")


def test_scopes_and_stacks_are_read_only_so_deep():
    frames = "".join(f"{k} {{file_location_id=1 parent_frame_id={k}}}\n" for k in range(1, 1001))
    scopes = "a/" * 1000
    module = explorer.load(f'StackFrames\n{frames}{X}, metadata={{op_name="{scopes}b" stack_frame_id=1000}}')
    assert len(metadata.frames(module, module.entry.root)) == metadata.MAX_DEPTH
    assert len(metadata.scope(module.entry.root)) == metadata.MAX_DEPTH + 1


def test_a_frame_is_read_once_for_all_stacks(monkeypatch):
    frames = lines("{1} {{file_location_id=1 parent_frame_id={1}}}", 300)
    steps = lines("y{0} = abs(x), metadata={{stack_frame_id={1}}}", 300)
    trace, read = (
        explorer.explore(f"StackFrames\n{frames}\n{X}{steps}", target="interpreter"),
        counted(metadata, "fields", monkeypatch),
    )
    documents_of(trace).read("overview")
    assert 300 < len(read) < 1000


def counted(holder, name, monkeypatch):
    calls, function = [], getattr(holder, name)
    monkeypatch.setattr(holder, name, lambda *args: (calls.append(args), function(*args))[1])
    return calls


def test_a_chain_of_equal_sizes_is_followed_once(monkeypatch):
    sums = "".join(f"y{k} = add(p{k}, p{k - 1})\n" for k in range(299, 0, -1))
    made = counted(unification, "substitute", monkeypatch)
    module = explorer.load(f"{lines('p{0} = f32[?] parameter({0})', 300)}\n{sums}")
    assert len({op.shape for op in module.entry.instructions}) == 1 and len(made) < 50 * 300


def test_the_elements_of_a_wide_tuple_are_placed_once(monkeypatch):
    parts, names = lines("y{0} = abs(x#{0})", 200), lines("y{0}", 200, ",")
    trace = explorer.explore(f"x = ({'f32[2],' * 200}) parameter(0)\n{parts}\nt = tuple({names})", target="cpu")
    walks = counted(kernels, "leaves", monkeypatch)
    assert trace.unfused() == [] and len(walks) < 10 * 200


def test_a_concatenation_of_as_many_sizes_as_allowed_opens():
    assert len(variables(explorer.load(concatenation(256)).entry.root.dims[0])) == 256


def test_formulas_of_devices_are_worked_out_once():
    with patience(3):
        assert not explorer.load(groups([2**20] * 200)).problems


def doubling(call):
    step = "c{1} {{ a = f32[2] parameter(0) b = f32[2] {2}c{0}\n ROOT c = f32[2] {2}c{0} }}\n"
    return "c0 { a = f32[2] parameter(0) b = sine(a) }\n" + "".join(step.format(k, k + 1, call) for k in range(40))


def as_dump(folder, text):
    return write(folder, {f"module_1.m.{name}_optimizations.txt": text for name in ("before", "cpu_after")})


@pytest.mark.parametrize("call", ["call(a), to_apply=", "fusion(a), kind=kLoop, calls="])
def test_calls_that_double_at_each_level_are_drawn(call, tmp_path):
    with patience(10):
        look_at(trace := explorer.explore(doubling(call), target="cpu"), is_quick=True)
        look_at(explorer.explore(as_dump(tmp_path, doubling(call))), is_quick=True)
    assert "over 1,000,000 instructions" in repr(trace)


def test_fusions_that_nest_past_the_limit_open_from_a_dump(tmp_path):
    step = "c{1} {{ a = f32[2] parameter(0) b = f32[2] fusion(a), kind=kLoop, calls=c{0} }}\n"
    text = "c0 { a = f32[2] parameter(0) }\n" + "".join(step.format(k, k + 1) for k in range(1100))
    trace = explorer.explore(as_dump(tmp_path, text))
    assert "nest more than 100" in trace.module.problems[0].cause
    with pytest.raises(HloError, match="the calls in b nest more than 100"):
        ElementMap(trace.module.entry.root)


def test_a_faulty_module_between_a_dumps_passes_is_drawn(tmp_path):
    faulty = FIRST.replace("lhs_contracting_dims={1}", "lhs_contracting_dims={65}")
    trace = explorer.explore(
        write(tmp_path, {**DUMP, f"{PREFIX}.0001.optimization.after_algsimp.before_dce.txt": faulty})
    )
    assert "dot.5" in documents_of(trace).read("graph/1")


def test_a_variable_of_ptx_that_memory_cannot_hold_is_refused(monkeypatch):
    monkeypatch.setattr(free_memory, "_rooms", lambda: [(1 << 20, "")])
    with pytest.raises(HloError, match="needs 64 MiB"):
        explorer.simulate(kernel("", before=".global .b8 large[67108864];"), np.zeros(1))


def test_a_zip_with_too_many_files_is_refused_before_they_are_listed(tmp_path, monkeypatch):
    write(tmp_path, {"many.zip": zipped({f"module_{k}": "" for k in range(11)})})
    monkeypatch.setattr(files, "MAX_FILES", 10)
    monkeypatch.delattr(zipfile, "ZipInfo")
    with pytest.raises(HloError, match="more files than the limit"):
        explorer.explore(tmp_path / "many.zip")


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("taken", []),
        ("taken timing", "fast"),
        ("taken timing seconds", []),
        ("taken timing seconds 0", float("nan")),
        ("taken timing sizes", {}),
        ("taken timing peak copies", [[0, 0]]),
        ("taken llvm_passes", [["cpu"]]),
        ("taken sweep points", 3),
        ("taken values nan", nested(100)),
        ("taken values nan", {"name": []}),
        ("passes 0 stage", "nowhere"),
        ("memory cpu value buffers 0 last", 10**6),
        ("kernels 0 flops", None),
        ("kernels 0 flops", 10**400),
        ("kernels 0 flops", [[1, ["//", 1, 0]]]),
        ("kernels 0 name", ["a"]),
    ],
    ids=range(16),
)
def test_a_saved_trace_that_would_fail_later_is_refused_at_once(place, value, tmp_path):
    holder = whole = json.loads(saved_text())
    *way, last = (int(key) if key.isdigit() else key for key in place.split())
    for key in way:
        holder = holder[key]
    holder[last] = value
    with pytest.raises(HloError, match="is damaged"):
        explorer.explore(write(tmp_path, {"x.json": json.dumps(whole)}) / "x.json")


def test_a_chain_deeper_than_pythons_stack_goes_through_everything(tmp_path):
    """HLO_EXPLORER_CHAIN=50000 takes about a minute."""
    depth = int(os.environ.get("HLO_EXPLORER_CHAIN", 1200))
    steps = [f"x{k + 1} = f32[2] {f'add(x{k}, x0)' if k % 2 else f'abs(x{k})'}\n" for k in range(depth)]
    module = explorer.load(str(explorer.load(f"ROOT {''.join(steps[::-1])}x0 = f32[2] parameter(0)")))
    for target in ("interpreter", "cpu"):
        assert explorer.compile(module, target)(np.float32([0, 1])).tolist() == [0, 1 + depth // 2]
    look_at(explorer.explore(module, target="cpu"), is_quick=True)
    trace = explorer.explore(module, target="interpreter" if depth < 2000 else "cpu")
    trace.save(tmp_path / "chain.html")
    trace.save(tmp_path / "chain.json")
    assert str(explorer.explore(tmp_path / "chain.json").module) == str(module)
