"""Binary modules, held to the texts that XLA dumped of the same compilation."""

import bz2
import gzip
import io
import lzma
import os
import random
import re
import shutil
import sys
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

import explorer
from explorer import HloError
from explorer.base.targets import Target
from explorer.cli import commands, main
from explorer.hlo.devices import partition_count
from explorer.hlo.ir import module_lines
from explorer.xla import gpu_targets, jaxlib_api
from explorer.xla.dump.flow import Flow
from explorer.xla.protos import dump_of_proto, remote
from explorer.xla.protos.messages import message_classes
from explorer.xla.protos.schema import CLASSES

BOTH_WAYS = {"xla_dump_hlo_as_text": True, "xla_dump_hlo_as_proto": True}
WRAPPERS = message_classes({"Outer": ["bytes inner = 1"], "Late": ["string text = 4000"]})
CONSTANT = "HloModule m\nENTRY e { x = f32[2] constant({1, 2}) }"
SMALL = """HloModule small, is_scheduled=true
wrapped {
  p = f32[8] parameter(0)
  ROOT root = f32[8] sqrt(p)
}
ENTRY main {
  x = f32[8] parameter(0), sharding={devices=[2]<=[2]}
  early = f32[8] negate(x), metadata={op_name="f/neg" source_file="model.py" source_line=14}
  start = ((f32[8]), f32[8], s32[]) async-start(x), calls=wrapped, backend_config={"queue":"1"}
  done = f32[8] async-done(start), control-predecessors={early}
  ROOT less = pred[8] compare(done, early), direction=LT
}"""


def step(w, x, k):
    def loss(w):
        h, sums = lax.scan(lambda h, each: (jnp.tanh(h @ each), h.sum(0)), x, w)
        return lax.cond(k > 0, lambda h: jnp.roll(h, 4, 0) * 2, jnp.square, h).mean() + sums.max()

    return w - 0.1 * jax.grad(loss)(w), jnp.sort(x, axis=0)


def arguments(rows=None, columns=None):
    shape = jax.ShapeDtypeStruct
    return shape((3, 32, 32), "float32", sharding=columns), shape((16, 32), "float32", sharding=rows), np.int32(1)


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dump")
    options = {"xla_dump_to": str(folder), "xla_dump_hlo_pass_re": "fusion", **BOTH_WAYS}
    jax.jit(step, donate_argnums=0).lower(*arguments()).compile(options)
    return folder


@pytest.fixture(scope="module")
def last(dump):
    return next(dump.glob("*after_optimizations.hlo.pb"))


def ops_of(module):
    """Frames are numbered anew, and newer dumps sort a backend config's keys and write `t#1` in place of a named op."""
    flow = Flow(module)
    picks = {op.name for op in module.instructions if op.opcode == "get-tuple-element"}
    lines = ((re.sub(r"stack_frame_id=\d+", "", text), op) for text, op in module_lines(module) if op)
    parts = ((*text.partition("backend_config=")[::2], op) for text, op in lines if op.name not in picks)
    return {
        (*(word for word in re.split("[ (),]", start) if word not in picks), "".join(sorted(config)), flow.label(op))
        for start, config, op in parts
    }


def plan_of(trace):
    use = trace.memory()
    lifetimes = sorted((each.name, each.shape, each.bytes, each.role, each.first, each.last) for each in use.buffers)
    return use.peak, use.reserved, use.in_use, use.notes, lifetimes


def proto_of(text):
    return CLASSES["Module"].FromString(jaxlib_api.serialised(jaxlib_api.parse_hlo(text)))


def op_in(module, name):
    return next(op for computation in module.computations for op in computation.instructions if op.name == name)


def copy_of(dump, folder, keeps):
    for file in filter(keeps, dump.iterdir()):
        shutil.copy2(file, folder)
    return folder


def check_against_texts(folder):
    for end in ("before_optimizations", "after_optimizations"):
        (text,), (proto,) = folder.glob(f"*step*{end}.txt"), folder.glob(f"*step*{end}.hlo.pb")
        dumped, read = explorer.load(text), dump_of_proto(proto.read_bytes(), proto.name).record.module
        assert ops_of(read) == ops_of(dumped)
        assert partition_count(read) == partition_count(dumped)
    as_text, as_proto = explorer.explore(folder, module="jit_step"), explorer.explore(proto)
    assert plan_of(as_proto) == plan_of(as_text) and not as_proto.memory().notes
    assert as_proto.summary() == as_text.summary()
    return as_proto


def test_a_proto_has_the_ops_the_lines_and_the_memory_of_the_text(dump):
    trace = check_against_texts(dump)
    assert "test_reading.py:" in str(trace.memory())
    assert not trace.module.notes


@pytest.mark.xla_gpu
def test_so_has_one_for_four_gpus(tmp_path):
    mesh = AbstractMesh((4,), ("d",), (jax.sharding.AxisType.Auto,))
    given = arguments(NamedSharding(mesh, PartitionSpec("d")), NamedSharding(mesh, PartitionSpec(None, "d")))
    text = jax.jit(step).trace(*given).lower(lowering_platforms=("cuda",)).as_text(debug_info=True)
    options = {"xla_dump_to": str(tmp_path), "xla_gpu_autotune_level": 0, **BOTH_WAYS}
    jaxlib_api.compile_for_absent_gpu(text, gpu_targets.config(Target("cuda", "sm_80")), options, 4)
    assert any(op.opcode.endswith("-start") for op in check_against_texts(tmp_path).module.instructions)


def test_the_buffers_stage_places_each_array_as_the_text_does(dump, last):
    def places(trace):
        (stage,) = (stage for stage in trace.stages if stage.name == "buffers")
        found = ((re.match(r" value: (<.*> \(.*\): \w+\[.*?\])", line.text), line) for line in stage.lines)
        return [(value[1], line.kernel) for value, line in found if value]

    assert places(explorer.explore(last)) == places(explorer.explore(dump)) != []


def test_every_door_takes_every_form(last, tmp_path, monkeypatch, capsys):
    data = last.read_bytes()
    expected, peak = str(explorer.load(last)), explorer.explore(last).memory().peak
    snapshot = WRAPPERS["Outer"](inner=data).SerializeToString()
    for form in (snapshot, gzip.compress(data), bz2.compress(data), lzma.compress(data, preset=0)):
        (tmp_path / "any name").write_bytes(form)
        assert explorer.explore(form).memory().peak == explorer.explore(tmp_path / "any name").memory().peak == peak
    assert str(explorer.load(WRAPPERS["Outer"].FromString(data).inner)) == expected
    assert explorer.compare(last, data).summary()
    commands.standard_input.cache_clear()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert main(["show", "-", "--stage", "buffers"]) == 0 and "allocation 0" in capsys.readouterr().out
    commands.standard_input.cache_clear()


def test_an_input_keeps_its_constants_and_runs():
    table = np.arange(40, dtype=np.float32) / 7
    proto = jax.jit(lambda x: x * table).lower(table).compiler_ir("hlo").as_serialized_hlo_module_proto()
    np.testing.assert_array_equal(explorer.compile(proto, "interpreter")(table), table * table)


@pytest.mark.parametrize("packing", ["", ".gz", ".xz"])
def test_a_dump_of_protos_has_the_stages_of_one_of_texts(dump, tmp_path, packing):
    (folder := tmp_path / "dump").mkdir()
    pack = {"": bytes, ".gz": gzip.compress, ".xz": lambda data: lzma.compress(data, preset=0)}[packing]
    for file in dump.glob("*.hlo.pb"):
        (folder / (file.name + packing)).write_bytes(pack(file.read_bytes()))
    source = shutil.make_archive(tmp_path / "all", "zip", folder) if packing == ".xz" else tmp_path
    trace, expected = explorer.explore(source), explorer.explore(dump)
    stages, texts = ([stage for stage in each.stages if stage.kind == "hlo"] for each in (trace, expected))
    assert [stage.name for stage in stages] == [stage.name for stage in texts] and len(stages) > 2
    assert plan_of(trace) == plan_of(expected)
    assert len(stages[1].module.instructions) > 100


def test_a_proto_beside_a_text_lends_its_assignment(dump, tmp_path):
    folder = copy_of(dump, tmp_path, lambda file: file.name.endswith(("optimizations.txt", ".hlo.pb")))
    assert plan_of(explorer.explore(folder)) == plan_of(explorer.explore(dump))


def test_the_texts_of_an_earlier_run_do_not_hide_a_proto(dump, tmp_path):
    folder = copy_of(dump, tmp_path, lambda file: file.name.endswith(("optimizations.hlo.pb", "assignment.txt")))
    for proto in list(folder.glob("*.hlo.pb")):
        (text := folder / proto.name.replace(".hlo.pb", ".txt")).write_text(SMALL)
        os.utime(text, (0, proto.stat().st_mtime - 60))
    assert plan_of(explorer.explore(folder)) == plan_of(explorer.explore(dump))


def test_a_folder_of_xprofs_protos_is_a_dump(last, tmp_path):
    shutil.copy(last, tmp_path / "jit_step(12190760917235803885).hlo_proto.pb")
    (tmp_path / "small(7).hlo_proto.pb").write_bytes(proto_of(SMALL).SerializeToString())
    assert explorer.explore(tmp_path).module.name == "jit_step"
    assert explorer.explore(tmp_path, module=7).module.name == "small"


def test_old_numbers_and_old_metadata_and_what_jaxlib_does_not_print():
    module = proto_of(SMALL)
    ids = {op.id: 2**31 - 1 - k for k, op in enumerate(op for each in module.computations for op in each.instructions)}
    for computation in module.computations:
        computation.root_id = ids[computation.root_id]
        for op in computation.instructions:
            op.id = ids[op.id]
            op.operand_ids[:], op.control_predecessor_ids[:] = (
                [ids[each] for each in named] for named in (op.operand_ids, op.control_predecessor_ids)
            )
    for entry in module.schedule.sequences:
        entry.value.instruction_ids[:] = [ids[each] for each in entry.value.instruction_ids]
    module.device_assignment.replica_count, module.device_assignment.computation_count = 1, 8
    module.device_assignment.MergeFromString(b"\x1a\x03\n\x01\x00" * 8)  # the list of each partition's devices
    read = explorer.load(module.SerializeToString())
    assert [op.name for op in read.instructions] == ["p", "root", "x", "early", "start", "done", "less"]
    for kept in ("source_line=14", "devices=[2]<=[2]", '{"queue":"1"}', "control-predecessors={early}"):
        assert kept in str(read)
    assert partition_count(read) == 8


def test_an_older_protos_groups_are_kept():
    groups = "replica_groups=[4,2]<=[2,4]T(1,0)"
    gather = f"y = f32[8] all-gather(x), dimensions={{0}}, channel_id=1, use_global_device_ids=true, {groups}"
    module = proto_of(f"HloModule m\nENTRY main {{\n x = f32[4] parameter(0)\n ROOT {gather}\n}}")
    op = op_in(module, "y")
    op.collective_device_list.iota_replica_group_list.CopyFrom(op.iota_collective_device_list)
    op.ClearField("iota_collective_device_list")
    assert groups in str(explorer.load(module.SerializeToString()))


def test_a_newer_proto_opens_and_says_what_is_lost():
    module = proto_of(SMALL)
    op_in(module, "early").opcode = "unheard-of"
    op_in(module, "root").MergeFromString(WRAPPERS["Late"](text="new").SerializeToString())
    op_in(module, "less").comparison_order, op_in(module, "less").comparison_type = "TOTAL", ""
    read = explorer.load(module.SerializeToString())
    assert re.search(r"early = f32\[8\]\S* unheard-of\(x\), metadata=.*source_line=14", str(read))
    assert "TOTAL" in str(read)
    assert "not know unheard-of" in read.notes[0] and "attributes of sqrt" in read.notes[1]


def test_an_assignment_that_does_not_fit_gives_an_estimate(last):
    hlo = CLASSES["Hlo"].FromString(last.read_bytes())
    hlo.assignment.buffer_allocations[0].assigned[0].size = 2**50
    trace = explorer.explore(hlo.SerializeToString())
    assert "does not fit" in trace.module.notes[0] and trace.memory().is_estimated


def test_damage_is_named_and_the_next_proto_opens(last, tmp_path):
    data, lost, enormous = last.read_bytes(), proto_of(SMALL), proto_of(CONSTANT)
    op_in(lost, "early").operand_ids[0] = 99
    size = b"\x1a\x01\x02"  # of the literal's shape, whose own length is in the second byte
    literal, large = op_in(enormous, "x").literal, b"\x1a\x05\x80\x80\x80\x80\x10"
    op_in(enormous, "x").literal = bytes([literal[0], literal[1] + 4]) + literal[2:].replace(size, large, 1)
    for damaged, cause in [
        (data[: len(data) // 2], "cut off or damaged"),
        (bytes(100), "cut off or damaged"),
        (b"\n\x01m\x12\x01e", "not an HloProto"),
        (lost.SerializeToString(), "refers to an instruction"),
        (enormous.SerializeToString(), r"cannot read|asks for more than|XLA crashed"),
    ]:
        (path := tmp_path / "m.hlo.pb").write_bytes(damaged)
        with pytest.raises(HloError, match=cause):
            explorer.explore(path)
    assert explorer.load(data).name == "jit_step"
    worker = remote._worker
    explorer.load(data)
    assert remote._worker is worker


def test_an_interrupt_between_the_workers_two_replies_does_not_reach_the_next_proto(last, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(remote, "verify", Mock(side_effect=KeyboardInterrupt))
        explorer.load(last)
    assert explorer.load(proto_of(SMALL).SerializeToString()).name == "small"


@pytest.mark.slow
def test_no_changed_byte_gives_more_than_an_error(last):
    data, chance, opened = last.read_bytes(), random.Random(0), 0
    for _ in range(40):
        damaged = bytearray(data)
        damaged[chance.randrange(len(data))] = chance.randrange(128)
        try:
            opened += explorer.explore(bytes(damaged)).memory().peak > 0
        except HloError as error:
            assert error.cause
    assert 0 < opened < 40


def test_without_jax_a_proto_says_what_to_install_and_texts_still_open(dump, last, monkeypatch):
    monkeypatch.setattr(jaxlib_api, "is_installed", lambda: False)
    with pytest.raises(HloError, match=r"is a binary proto\. Reading it needs jax.*\n.*hlo-explorer\[jax\]"):
        explorer.load(last)
    assert not explorer.explore(dump).memory().is_estimated
