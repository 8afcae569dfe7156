"""Wasted traffic is found on its line, and not in the mended program or in one that only looks like it."""

import inspect
from functools import reduce

import jax
import jax.numpy as jnp
import pytest
from jax import lax

import explorer
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.rules.uncoalesced import uncoalesced
from explorer.api.trace import exploration_of
from tests.answers.findings import traffic
from tests.answers.findings.traffic import ALIKE, PAIRS
from tests.answers.findings.wastes import floats
from tests.answers.recorded_step import at
from tests.sources.profiled import proto_of
from tests.xla.profiles.built import Op, Run, gpu

pytestmark = pytest.mark.filterwarnings("error::explorer.answers.findings.review.RuleFailed")

QUICK = {"change_of_a_q_table", "weight_with_its_heads_first", "needless_constraint", "tensor_parallel"}
BY_ROWS, BY_BOTH = '("data", "model"), None', '"data", "model"'
ADVICE = {"operands_that_disagree": BY_BOTH, "replicated_result": BY_BOTH}
ADVICE |= {"second_weight_split_by_columns": '"model", None', "constraint_in_the_second_of_two_blocks": BY_BOTH}
ADVICE |= {"attention_with_each_head_split": f"{BY_ROWS}, None, None"}
ORDERS_READS = jax.__version_info__ >= (0, 12)


def cases(table):
    return [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in table]


def of_kind(kind, trace):
    return [finding for finding in trace.findings() if finding.kind == kind]


def line_with(text, function):
    lines, first = inspect.getsourcelines(function)
    return next((f"traffic.py:{first + n}" for n, line in enumerate(lines) if text in line), None)


def marked_line(make):
    return line_with("# here", make) or line_with("# here", traffic.mlp)


@pytest.mark.parametrize("name", cases(PAIRS))
def test_a_waste_is_found_on_its_line_until_it_is_mended(name):
    kind, make = PAIRS[name]
    wasteful, mended = make()
    before, after = explorer.explore(*wasteful), explorer.explore(*mended)
    if name == "update_in_a_switch" and ORDERS_READS:
        assert of_kind(kind, before) == []  # jax 0.12 updates it in place
        return
    [finding] = of_kind(kind, before)
    assert finding.source == marked_line(make)
    assert of_kind(kind, after) == []
    if kind == "resharding":
        assert after.summary().communication <= before.summary().communication / 2
        advice = "a weight of its own" if name == "fused_projection" else f"`P({ADVICE.get(name, BY_ROWS)})`"
        assert advice in finding.remedy.partition(", not")[0]
    if finding.saving.bytes:
        assert before.memory().peak - after.memory().peak >= finding.saving.bytes / 2


@pytest.mark.parametrize("name", cases(ALIKE))
def test_a_look_alike_is_not_found(name):
    kind, make = ALIKE[name]
    assert of_kind(kind, explorer.explore(*make())) == []


def test_the_last_module_alone_tells_the_read_that_forces_a_copy():
    make = PAIRS["change_of_a_q_table"].make
    (function, table), _ = make()
    [finding] = of_kind("loop-copy", explorer.explore(jax.jit(function).lower(table).compile().as_text()))
    assert finding.source == marked_line(make) and f"read at {line_with('* q[i]', make)} " in finding.summary


def test_our_planners_copies_count_and_those_that_it_avoids_do_not():
    wasteful, mended = PAIRS["while_loop_under_vmap"].make()
    [finding] = of_kind("loop-copy", explorer.explore(*wasteful, compiler="explorer"))
    assert finding.evidence[1].startswith("copy.")
    for program in (mended, PAIRS["change_of_a_q_table"].make()[0]):
        assert of_kind("loop-copy", explorer.explore(*program, compiler="explorer")) == []


def test_the_option_that_puts_a_read_first_removes_the_copy():
    def run(keys):
        return lax.scan(lambda keys, i: (keys.at[i].set(1.0), keys @ keys[0]), keys, traffic.STEPS)

    ordered = {"xla_cpu_copy_insertion_use_region_analysis": True}
    trace = explorer.explore(run, floats(*traffic.ROWS))
    assert [each.what_if for each in of_kind("loop-copy", trace)] == [ordered] * (not ORDERS_READS)
    assert of_kind("loop-copy", trace.what_if(**ordered)) == []


def test_a_barrier_or_an_option_keeps_two_kernels_apart():
    x = floats(1024, 1024)
    barred = explorer.explore(lambda x: lax.optimization_barrier(2 * x) + 1, x, compiler="explorer")
    [finding] = of_kind("unfused", barred)
    assert "barrier" in finding.remedy and 0.45 < finding.saving.share <= 0.5  # two of four passes
    apart = explorer.explore(lambda x: 2 * x + 1, x, compiler="explorer", fusion=False)
    [finding] = of_kind("unfused", apart)
    assert of_kind("unfused", apart.what_if(**finding.what_if)) == []


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "width", "is_useless"), [(8, 512, True), (2048, 32, False)])
def test_a_checkpoint_is_useless_where_the_activations_are_small(rows, width, is_useless):
    def loss(wrap, weights, x):
        layer = wrap(lambda x, w: (jnp.tanh(jnp.tanh(x @ w) @ w), None))
        return lax.scan(layer, x, weights)[0].sum()

    arguments = floats(8, width, width), floats(rows, width)
    saving, plain = (
        explorer.explore(jax.grad(lambda w, x, f=f: loss(f, w, x)), *arguments) for f in (jax.checkpoint, jax.jit)
    )
    assert bool(of_kind("remat", saving)) == is_useless == (plain.memory().peak < 1.1 * saving.memory().peak)


@pytest.mark.slow
def test_a_checkpoint_repeats_nothing_where_the_loss_is_not_read():
    loss = jax.checkpoint(lambda weights, x: (reduce(lambda x, w: jnp.tanh(x @ w), weights, x) ** 2).sum())
    arguments = [floats(256, 256)] * 4, floats(512, 256)
    found = [of_kind("remat", explorer.explore(wrap(loss), *arguments)) for wrap in (jax.value_and_grad, jax.grad)]
    assert list(map(len, found)) == [1, 0]


@pytest.mark.parametrize(("width", "padding"), [(3, 2 * 65536 * 125 * 4), (128, None)])
def test_a_short_last_dimension_is_padded_to_a_tile(width, padding):
    shape = f"f32[65536,{width}]{{1,0:T(8,128)}}"
    body = f"x = {shape} parameter(0)\n ROOT y = {shape} negate(x), {at(5, 'neg')}"
    text = f"HloModule m, is_scheduled=true\nENTRY e {{\n {body}\n}}"
    found = of_kind("tile-padding", explorer.explore(text))
    assert [(each.source, each.saving.bytes) for each in found] == [("model.py:5", padding)] * bool(padding)


def test_a_column_is_uncoalesced_once_it_is_simulated():
    def claims(trace):
        return list(uncoalesced(RuleContext(exploration_of(trace))))

    columns, rows = (
        explorer.explore(f, floats(*shape), compiler="explorer", target="sim")
        for f, shape in [(lambda x: x[:, 0] + 1, (1024, 8)), (lambda x: x[0] + 1, (8, 1024))]
    )
    assert claims(columns) == []
    for trace in (columns, rows):
        trace.simulate()
    [claim] = claims(columns)
    assert "`x`" in claim.summary and claims(rows) == []
    assert list(claim.faster.values()) == [pytest.approx(1 - 2 / 9)]  # it reads 8 floats and writes 1, to use 2


GATHERED = f"""HloModule jit_step, is_scheduled=true, num_partitions=2
ENTRY main {{
  w = f32[512,1024]{{1,0}} parameter(0), sharding={{devices=[2,1]<=[2]}}, metadata={{op_name="params['w']"}}
  x = f32[1024,1024]{{1,0}} parameter(1), metadata={{op_name="x"}}
  gather = f32[1024,1024]{{1,0}} all-gather(w), dimensions={{0}}, channel_id=1, replica_groups={{{{0,1}}}},
    use_global_device_ids=true, {at(4, "dot_general")}
  ROOT y = f32[1024,1024]{{1,0}} dot(x, gather), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}},
    {at(4, "dot_general")}
}}
"""


@pytest.mark.parametrize(("waits", "saved"), [(400, [200e-6]), (10, [])])
def test_half_of_a_wait_for_weights_is_claimed(tmp_path, waits, saved):
    runs = [Run("jit_step", [Op("gather", waits), Op("y", 600)], 2000 * k, d) for k in range(3) for d in range(2)]
    trace = explorer.explore(gpu(runs, {1: proto_of(GATHERED)}).write(tmp_path / "run.xplane.pb"))
    assert [each.saving.seconds for each in of_kind("exposed-communication", trace)] == pytest.approx(saved)
    assert of_kind("exposed-communication", explorer.explore(GATHERED)) == []
