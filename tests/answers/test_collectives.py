"""Each form in which XLA writes a collective, and its times in a profile, against hand calculations."""

import json

import pytest

import explorer
from explorer import HloError
from explorer.base.results import as_json
from tests.answers.recorded_step import STEP, on_gpus
from tests.sources.profiled import proto_of
from tests.xla.profiles.built import Op, Run, gpu, tpu

PLUS = "plus {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}\n"
GLOBAL = "channel_id=1, use_global_device_ids=true"
FOURS = f"replica_groups=[2,4]<=[8], {GLOBAL}"


def compiled(body, others="", header="num_partitions=8"):
    """As XLA leaves a module. `x` has 512 bytes."""
    entry = f"ENTRY main {{\n x = f32[16,8]{{1,0}} parameter(0)\n{body}\n}}\n"
    return explorer.explore(f"HloModule m, is_scheduled=true, {header}\n{PLUS}{others}\n{entry}")


def figures(trace):
    return [(row.kind, row.group_size, row.bytes, row.count) for row in trace.collectives()]


PAIRS = "channel_id=1, source_target_pairs="
# fmt: off
FORMS = [
    (f"y = f32[64,8] all-gather(x), dimensions={{0}}, {FOURS}", "all-gather", 4, 3 * 512),
    (f"y = f32[4,8] reduce-scatter(x), dimensions={{0}}, to_apply=plus, {FOURS}", "reduce-scatter", 4, 384),
    (f"y = f32[16,8] all-reduce(x), to_apply=plus, {FOURS}", "all-reduce", 4, 768),
    (f"y = (f32[16,8], f32[16,8]) all-reduce(x, x), to_apply=plus, {FOURS}", "all-reduce", 4, 2 * 768),
    ("y = f32[16,8] all-to-all(x), dimensions={0}, channel_id=1, replica_groups=[2,4]<=[8]", "all-to-all", 4, 384),
    ("y = (f32[16,8], f32[16,8]) all-to-all(x, x), channel_id=1, replica_groups=[4,2]<=[8]", "all-to-all", 2, 512),
    (f"y = f32[16,8] collective-permute(x), {PAIRS}{{{{0,1}},{{1,2}}}}", "collective-permute", 3, 512),
    (f"y = f32[16,8] collective-permute(x), {PAIRS}{{{{0,0}},{{1,1}}}}", "collective-permute", 1, 0),
    ("y = f32[16,8] collective-broadcast(x), channel_id=1, replica_groups={{0,1,2}}", "collective-broadcast", 3, 512),
    # Groups: a mesh, all partitions of each replica, groups of one, and uneven ones.
    (f"y = f32[16,8] all-reduce(x), to_apply=plus, replica_groups=mesh['a'=4,'b'=2] {{'b'}}, {GLOBAL}", "all-reduce", 2, 512),  # noqa: E501
    ("y = f32[16,8] all-reduce(x), to_apply=plus, channel_id=1, replica_groups={{0}}", "all-reduce", 8, 896),
    (f"y = f32[16,8] all-reduce(x), to_apply=plus, replica_groups=[8,1]<=[8], {GLOBAL}", "all-reduce", 1, 0),
    (f"y = f32[16,8] all-reduce(x), to_apply=plus, replica_groups={{{{0,1,2,3}},{{4,5}},{{6,7}}}}, {GLOBAL}", "all-reduce", 4, 768),  # noqa: E501
    # Packed elements are sent packed, and a tile's padding is not sent.
    (f"n = s4[16,8]{{1,0:E(4)}} convert(x)\n y = s4[64,8]{{1,0:E(4)}} all-gather(n), dimensions={{0}}, {FOURS}", "all-gather", 4, 3 * 64),  # noqa: E501
    (f"t = f32[16,8]{{1,0:T(8,128)}} copy(x)\n y = f32[16,8]{{1,0:T(8,128)}} all-reduce(t), to_apply=plus, {FOURS}", "all-reduce", 4, 768),  # noqa: E501
    (f"s = (f32[16,8], f32[64,8]) all-gather-start(x), dimensions={{0}}, {FOURS}\n y = f32[64,8] all-gather-done(s)", "all-gather", 4, 3 * 512),  # noqa: E501
]
# fmt: on


@pytest.mark.parametrize(("body", "kind", "group_size", "sent"), FORMS)
def test_the_bytes_are_those_of_a_ring(body, kind, group_size, sent):
    trace = compiled(body)
    assert figures(trace) == [(kind, group_size, sent, 1)]
    assert trace.summary().communication == sent


def test_groups_that_are_parts_of_an_axis_have_its_name():
    body = """m = f32[16,8] copy(x), sharding={mesh['a'=4,'b'=2], [{}, {}]}
    y = f32[16,8] all-reduce(m), to_apply=plus, replica_groups={{0,2},{1,3},{4,6},{5,7}}"""
    (row,) = compiled(f"{body}, {GLOBAL}").collectives()
    assert (row.axes, row.group_size) == (["a"], 2)


def test_a_ragged_exchange_says_what_it_assumes():
    body = "n = s32[4] iota(), iota_dimension=0\n y = f32[16,8] ragged-all-to-all(x, x, n, n, n, n)"
    (row,) = compiled(f"{body}, channel_id=1, replica_groups=[2,4]<=[8]").collectives()
    assert (row.group_size, row.bytes) == (4, 384) and "all rows are counted" in row.notes[0]


def test_a_send_to_a_device_counts_once_and_one_to_the_host_does_not():
    pairs = "frontend_attributes={_xla_send_recv_source_target_pairs={{0,1},{2,3}}}"
    trace = compiled(f"""t = token[] after-all()
        r = (f32[16,8], u32[], token[]) recv(t), channel_id=1, {pairs}
        s = (f32[16,8], u32[], token[]) send(x, t), channel_id=1, {pairs}
        sent = token[] send-done(s), channel_id=1
        h = (f32[16,8], u32[], token[]) send(x, t), channel_id=2, is_host_transfer=true
        told = token[] send-done(h), channel_id=2, is_host_transfer=true
        got = (f32[16,8], token[]) recv-done(r), channel_id=1""")
    assert figures(trace) == [("send", 2, 512, 1)] and trace.collectives()[0].kernels == ["s", "sent"]


def test_one_in_a_wrapper_or_in_a_tpus_fusions_is_listed_once():
    chain = 'frontend_attributes={chain_id="0"}'

    def holding(name, last):
        gather = f"g.{name} = f32[64,8] all-gather(p.{name}), dimensions={{0}}, {FOURS}, {chain}"
        return f"{name} {{\n p.{name} = f32[16,8] parameter(0)\n {gather}\n ROOT r.{name} = f32[64,8] {last}\n}}\n"

    others = f"""
    {holding("begin", 'custom-call(g.begin), custom_call_target="AsyncCollectiveStart"')}
    {holding("go_on", "negate(g.go_on)")}
    {holding("end", 'custom-call(g.end), custom_call_target="AsyncCollectiveDone"')}
    all-reduce-scatter {{
      q = f32[16,8] parameter(0)
      summed = f32[16,8] all-reduce(q), to_apply=plus, {FOURS}
      k = u32[] partition-id()
      ROOT own = f32[4,8] dynamic-slice(summed, k, k), dynamic_slice_sizes={{4,8}}
    }}
    wrapped {{
      w = f32[16,8] parameter(0)
      ROOT inner = f32[8,8] reduce-scatter(w), dimensions={{0}}, to_apply=plus, replica_groups=[4,2]<=[8], {GLOBAL}
    }}"""
    body = """first = f32[64,8] fusion(x), kind=kCustom, calls=begin
        second = f32[64,8] fusion(x), kind=kOutput, calls=go_on
        third = f32[64,8] fusion(x), kind=kCustom, calls=end
        scattered = f32[4,8] fusion(x), kind=kCustom, calls=all-reduce-scatter
        start = ((f32[16,8]), f32[8,8]) async-start(x), calls=wrapped
        done = f32[8,8] async-done(start)"""
    assert [(row.kind, row.bytes, row.kernels) for row in compiled(body, others).collectives()] == [
        ("all-gather", 3 * 512, ["first", "second", "third"]),
        ("reduce-scatter", 384, ["scattered"]),
        ("reduce-scatter", 256, ["start", "done"]),
    ]


def looped(limit):
    others = f"""
    step {{
      s = (s32[], f32[16,8]) parameter(0)
      i = s32[] get-tuple-element(s), index=0
      v = f32[16,8] get-tuple-element(s), index=1
      one = s32[] constant(1)
      next = s32[] add(i, one)
      inside = f32[16,8] all-reduce(v), to_apply=plus, {FOURS}
      ROOT again = (s32[], f32[16,8]) tuple(next, inside)
    }}
    test {{
      now = (s32[], f32[16,8]) parameter(0)
      k = s32[] get-tuple-element(now), index=0
      limit = s32[] {limit}
      ROOT more = pred[] compare(k, limit), direction=LT
    }}"""
    body = f"""outside = f32[64,8] all-gather(x), dimensions={{0}}, {FOURS}
        zero = s32[] constant(0)
        first = (s32[], f32[16,8]) tuple(zero, x)
        loop = (s32[], f32[16,8]) while(first), condition=test, body=step"""
    return compiled(body, others)


def test_a_loop_multiplies_and_the_costliest_in_a_run_comes_first():
    trace = looped("constant(5)")
    assert figures(trace) == [("all-reduce", 4, 768, 5), ("all-gather", 4, 1536, 1)]
    assert trace.summary().communication == 5 * 768 + 1536
    row = trace.collectives(link_speed=1e3)[0]
    assert (row.seconds, row.total_seconds, row.is_estimated, row.exposed) == (0.768, 3.84, True, None)
    assert "~768 ms" in repr(trace.collectives(link_speed=1e3)) and row.axes is row.inserted is None
    assert json.loads(json.dumps(as_json(trace.collectives())))[0]["count"] == 5
    for speed in (0, -1.0, float("nan"), "fast"):
        with pytest.raises(HloError, match="link_speed must be a positive number"):
            trace.collectives(link_speed=speed)


def test_a_loop_of_unknown_length_leaves_the_total_unknown():
    trace = looped('custom-call(), custom_call_target="limit"')
    assert ("all-reduce", 4, 768, None) in figures(trace)
    assert trace.summary().communication is None and "number of steps" in trace.summary().unknown["communication"]


def test_a_text_that_is_not_partitioned_is_no_all_clear():
    text = """x = f32[64,64] parameter(0), sharding={devices=[4,1]<=[4]}
    y = dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}"""
    ours = explorer.explore(text, compiler="explorer", target="cpu")
    assert not ours.collectives() and "the partitioner may add collectives" in repr(ours.collectives())
    assert ours.summary().communication is None
    (row,) = explorer.explore(text, compiler="xla").collectives()
    assert (row.kind, row.bytes, row.inserted, row.axes) == ("all-reduce", 1.5 * 4 * 64 * 64, True, None)
    assert (row.cause.kind, row.cause.op) == ("sum", "y") and "split over 4 devices" in row.cause.summary


def test_replicas_send_what_is_written():
    text = f"{PLUS}ENTRY main {{\n x = f32[64] parameter(0)\n y = f32[64] all-reduce(x), to_apply=plus\n}}"
    (row,) = explorer.explore(text, replicas=4, target="cpu").collectives()
    assert (row.group_size, row.bytes, row.inserted) == (4, 384, False)
    alone = explorer.explore("x = f32[4] parameter(0)\ny = tanh(x)", target="cpu")
    assert repr(alone.collectives()) == "The program has no collectives." and alone.summary().communication == 0


def test_a_gpus_profile_gives_the_time_on_one_device(tmp_path):
    (row,) = explorer.explore(on_gpus(tmp_path / "run.xplane.pb")).collectives()
    assert (row.name, row.bytes, row.inserted, row.source) == ("all-reduce-start", 4 * 2**20, False, "model.py:9")
    assert (row.seconds, row.total_seconds, row.exposed) == pytest.approx((60e-6, 60e-6, 1)) and not row.is_estimated


def test_on_a_tpu_it_lasts_from_its_start_to_the_end_of_its_done(tmp_path):
    ops = [Op("all-reduce-start", 2), Op("usual", 30), Op("all-reduce-done", 8), Op("exact", 50)]
    runs = [Run("jit_step", ops, 1000 * k, device) for k in range(2) for device in range(2)]
    (row,) = explorer.explore(tpu(runs, {1: proto_of(STEP)}).write(tmp_path / "run.xplane.pb")).collectives()
    assert (row.seconds, row.exposed) == pytest.approx((40e-6, 10 / 40))


def test_one_that_the_profile_lacks_is_estimated(tmp_path):
    path = gpu([Run("jit_step", [Op("usual", 40)])], {1: proto_of(STEP)}).write(tmp_path / "run.xplane.pb")
    (row,) = explorer.explore(path).collectives(link_speed=2**20)
    assert (row.seconds, row.is_estimated) == (4, True)


def test_a_profile_without_hlo_lists_what_its_events_tell(tmp_path):
    nccl = Op("psum.7", 60, kernel="ncclDevKernel_AllReduce_Sum_f32", scope="jit(step)/shard_map/psum")
    runs = [Run("jit_step", [Op("usual", 40), nccl, nccl], 1000 * k, device) for k in range(2) for device in range(2)]
    (row,) = explorer.explore(gpu(runs).write(tmp_path / "gpu.xplane.pb")).collectives()
    assert (row.kind, row.count, row.bytes, row.inserted) == ("all-reduce", 2, None, False)
    assert (row.seconds, row.total_seconds, row.exposed) == pytest.approx((60e-6, 120e-6, 1))

    start = f"%s = (f32[16,8], f32[64,8]) all-gather-start(f32[16,8] %x), dimensions={{0}}, {FOURS}"
    done = "%d = f32[64,8] all-gather-done((f32[16,8], f32[64,8]) %s)"
    ops = [Op("s", 2, text=start, source="model.py:9"), Op("usual", 30), Op("d", 8, text=done)]
    (row,) = explorer.explore(tpu([Run("jit_step", ops)]).write(tmp_path / "tpu.xplane.pb")).collectives()
    assert (row.kind, row.group_size, row.bytes, row.source) == ("all-gather", 4, 3 * 512, "model.py:9")
    assert (row.seconds, row.exposed) == pytest.approx((40e-6, 10 / 40)) and row.kernels == ["s", "d"]
