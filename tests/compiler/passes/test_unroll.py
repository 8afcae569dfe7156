"""Each rule fires where it should and nowhere else, and the program then gives what the interpreter does."""

import numpy as np
import pytest

import explorer
from explorer.base.options import Options
from explorer.base.targets import CPU
from explorer.compiler.compilation import ExplorerCompilation
from explorer.compiler.pipeline import run_passes
from explorer.compiler.plan.sequence import Copy, Loop, all_steps
from explorer.reference.made_up import made_up_arguments
from tests.programs import loop, module, workload


def rules(text):
    return {entry.rule for _, outcome, _ in run_passes(explorer.load(text), Options()) for entry in outcome.rewrites}


def compilation(text):
    return ExplorerCompilation(explorer.load(text), [CPU], Options())


def assert_same(text, arguments=None, target="cpu", rtol=0):
    arguments = arguments or made_up_arguments(explorer.load(text))
    ours, wanted = (explorer.compile(text, each)(*arguments) for each in (target, "interpreter"))
    for one, other in zip(*((x if isinstance(x, tuple) else (x,)) for x in (ours, wanted)), strict=True):
        np.testing.assert_allclose(one, other, rtol=rtol, atol=rtol * np.abs(other).max() if rtol else 0)


def large_copies_in_loop(text):
    plan = compilation(text).codegen(CPU).buffers
    (found,) = [step for step in all_steps(plan.program.steps) if isinstance(step, Loop)]
    return [s for s in found.body if isinstance(s, Copy) and not plan.is_needless(s) and s.reads[0].shape.dims]


STEP = "k = f32[2000] broadcast(f32[] convert(i)), dimensions={}", "add(multiply(y, x), k), x"


@pytest.mark.parametrize("steps", [0, 1, 5])
def test_a_short_elementwise_loop_is_written_out(steps):
    text = loop({"x": "f32[2000]", "y": "f32[2000]"}, *STEP, steps=f"s32[] constant({steps})")
    assert " while(" not in str(compilation(text).fused.module)
    assert_same(text)


@pytest.mark.parametrize(
    "text",
    [
        loop({"x": "f32[2000]", "y": "f32[2000]"}, *STEP, steps="s32[] constant(100)"),
        loop({"x": "f32[10]"}, "negate(x)"),
        loop({"x": "f32[2000]"}, "z = reverse(x), dimensions={0}", "add(x, z)"),
    ],
    ids=["long", "small", "not elementwise"],
)
def test_other_loops_stay(text):
    assert "unroll_elementwise_loop" not in rules(text)


def test_threefry_is_one_kernel_on_32_bits():
    text = workload("dropout").read_text().replace("4096", "3")
    fused = compilation(text).fused
    assert len(fused.fusions) == 1
    assert "u64" not in str(fused.module)
    assert_same(text)


STENCIL = "z = reverse(x), dimensions={0}", "subtract(multiply(z, w), x), w"
STATE = {"x": "s32[40000]", "w": "s32[40000]"}


@pytest.mark.parametrize("steps", [18, 19])
def test_a_state_that_is_read_elsewhere_alternates(steps):
    text = loop(STATE, *STENCIL, steps=f"s32[] constant({steps})")
    assert large_copies_in_loop(text) == []
    assert list(compilation(text).fused.trips.values()) == [9]
    assert_same(text)


def test_states_that_change_places_alternate():
    text = loop(STATE, "subtract(multiply(x, x), w), x", steps="s32[] constant(21)")
    assert large_copies_in_loop(text) == []
    assert_same(text)


@pytest.mark.parametrize(("steps", "target"), [(0, "cpu"), (1, "cpu"), (4, "cpu"), (5, "cpu"), (3, "sim")])
def test_a_loop_of_unknown_length_alternates(steps, target):
    text = loop(STATE | {"n": "s32[]"}, STENCIL[0], STENCIL[1] + ", n", steps="n")
    assert large_copies_in_loop(text) == []
    assert_same(text, [*made_up_arguments(explorer.load(text))[:2], np.int32(steps)], target)


def test_a_state_that_is_updated_in_place_needs_no_second_buffer():
    body = "row = dynamic-slice(x, i), dynamic_slice_sizes={2}", "dynamic-update-slice(x, negate(row), add(i, i))"
    assert "alternate_two_buffers" not in rules(loop({"x": "f32[40000]"}, *body))


@pytest.mark.parametrize("target", ["cpu", "sim"])
def test_all_pairs_of_points_stay_out_of_memory(target):
    text = workload("gravity").read_text().replace("2048", "107")
    assert {"reduce_each_plane", "combine_planes"} <= rules(text)
    assert compilation(text).codegen(CPU).buffers.arena_bytes < 107 * 107
    assert_same(text, target=target, rtol=1e-5)


@pytest.mark.parametrize(("dims", "reduced"), [("20000,2", "0"), ("5,3000,4", "0,1"), ("5,3000,3", "1")])
def test_an_array_in_memory_keeps_its_planes_together(dims, reduced):
    text = module(
        f"x = s32[{dims}] parameter(0)",
        f"ROOT y = reduce(multiply(x, x), s32[] constant(7)), dimensions={{{reduced}}}, to_apply=add_s32",
        computations="add_s32 { a = s32[] parameter(0) b = s32[] parameter(1) ROOT r = add(a, b) }",
    )
    assert "reduce_each_plane" not in rules(text)
    assert_same(text)


@pytest.mark.parametrize(("factor", "is_narrowed"), [(1000, True), (2**31, False)])
def test_iota_arithmetic_is_narrowed_by_its_range(factor, is_narrowed):
    text = module(
        "i = u64[50] iota(), iota_dimension=0",
        f"factor = u64[50] broadcast(u64[] constant({factor})), dimensions={{}}",
        "n = multiply(i, factor)",
        "by = u64[50] broadcast(u64[] constant(32)), dimensions={}",
        "ROOT r = tuple(u32[50] convert(n), u32[50] convert(shift-right-logical(n, by)))",
    )
    assert ("shift_out_all_bits" in rules(text)) == is_narrowed
    assert "count_in_narrow_type" in rules(text)
    assert_same(text)


def test_a_reduction_of_one_element_still_meets_its_initial_value():
    text = module(
        "x = f32[2,1] parameter(0)", "ROOT y = reduce(x, f32[] constant(0)), dimensions={1}, to_apply=add_f32"
    )
    assert "reduce_one_element" in rules(text)
    assert explorer.compile(text)(np.float32([[-0.0], [3]])).tobytes() == np.float32([0, 3]).tobytes()


@pytest.mark.parametrize("index", ["s8", "u8", "s32", "u64"])
@pytest.mark.parametrize(("dims", "along"), [("5,300", 1), ("300,5", 0)])
@pytest.mark.parametrize("combine", ["add(a, b)", "b"])
def test_one_update_a_row_is_a_select(index, dims, along, combine):
    combiner = "a = f32[] parameter(0) " + (
        "ROOT b = f32[] parameter(1)" if combine == "b" else f"b = f32[] parameter(1) ROOT r = {combine}"
    )
    text = module(
        f"x = f32[{dims}] broadcast(f32[] constant(2)), dimensions={{}}",
        f"i = {index}[5,1,1] parameter(0)",
        "u = f32[5,1] parameter(1)",
        f"ROOT y = scatter(x, i, u), update_window_dims={{}}, inserted_window_dims={{{along}}}, "
        f"scatter_dims_to_operand_dims={{{along}}}, input_batching_dims={{{1 - along}}}, "
        "scatter_indices_batching_dims={0}, index_vector_dim=2, to_apply=f",
        computations=f"f {{ {combiner} }}",
    )
    assert "scatter_as_select" in rules(text)
    places = np.array([0, 299, -1, 300, 7]).astype(index.replace("s", "i")[0] + str(int(index[1:]) // 8))
    assert_same(text, [places.reshape(5, 1, 1), np.arange(5, dtype=np.float32).reshape(5, 1)])


@pytest.mark.parametrize("steps", [40, 37])
def test_a_long_elementwise_loop_takes_several_steps_a_round(steps):
    text = loop({"x": "s32[40000]", "y": "s32[40000]"}, "add(multiply(y, x), y), y", steps=f"s32[] constant({steps})")
    assert list(compilation(text).fused.trips.values()) == [steps // 8]
    assert_same(text)


SET = "set { a = f32[] parameter(0) ROOT b = f32[] parameter(1) }"


@pytest.mark.parametrize(("counted", "is_select"), [("i, j", True), ("j, i", False)])
def test_rows_that_an_iota_counts_are_a_batch(counted, is_select):
    text = module(
        "x = f32[5,9] broadcast(f32[] constant(2)), dimensions={}",
        "i = s32[5,1] iota(), iota_dimension=0",
        "j = s32[5,1] parameter(0)",
        f"both = concatenate({counted}), dimensions={{1}}",
        "ROOT y = scatter(x, both, f32[5] parameter(1)), update_window_dims={}, inserted_window_dims={0,1}, "
        "scatter_dims_to_operand_dims={0,1}, index_vector_dim=1, to_apply=add_f32",
    )
    assert ("scatter_as_select" in rules(text)) == is_select
    assert_same(text, [np.int32([[0], [8], [-1], [9], [3]]), np.arange(5, dtype=np.float32)])


@pytest.mark.parametrize("target", ["cpu", "sim"])
@pytest.mark.parametrize(("corner", "fired"), [("1,2", {"scatter_as_update", "update_as_select"}), ("1,3", set())])
def test_a_stencil_on_the_interior_is_one_loop(corner, fired, target):
    text = module(
        "x = f32[20,30] parameter(0)",
        "up = slice(x), slice={[0:18], [1:29]}",
        "down = slice(x), slice={[2:20], [1:29]}",
        f"ROOT y = scatter(x, s32[2] constant({{{corner}}}), add(up, down)), update_window_dims={{0,1}}, "
        "inserted_window_dims={}, scatter_dims_to_operand_dims={0,1}, index_vector_dim=0, to_apply=set",
        computations=SET,
    )
    assert rules(text) & {"scatter_as_update", "update_as_select"} == fired
    assert len(compilation(text).fused.fusions) == (1 if fired else 2)
    assert_same(text, target=target)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_product_that_is_only_wanted_transposed_swaps_its_sides(is_shared):
    text = module(
        "a = s32[2,5,3,4] parameter(0)",
        "b = s32[5,2,6] parameter(1)",
        "d = dot(a, b), lhs_batch_dims={0}, rhs_batch_dims={1}, lhs_contracting_dims={1}, rhs_contracting_dims={0}",
        "t = transpose(d), dimensions={0,3,1,2}",
        f"ROOT r = tuple(t, {'d' if is_shared else 'a'})",
    )
    assert ("swap_sides_of_dot" in rules(text)) != is_shared
    assert_same(text)


def test_nested_loops_do_not_multiply_their_code():
    """Each of them would take two steps a round, with one more in front."""
    unpack = "p = (s32[], f32[40000]) parameter(0) i = get-tuple-element(p), index=0 x = get-tuple-element(p), index=1"
    text, inner = f"test {{ {unpack} ROOT r = compare(i, s32[] constant(5)), direction=LT }}\n", "y = negate(x)"
    for k in range(7):
        following = "tuple(add(i, s32[] constant(1)), add(v, y))"
        text += f"step{k} {{ {unpack} {inner} v = reverse(x), dimensions={{0}} ROOT r = {following} }}\n"
        inner = f"w = while(tuple(s32[] constant(0), x)), condition=test, body=step{k}"
        inner += " y = get-tuple-element(w), index=1"
    plan = compilation(module("x = f32[40000] parameter(0)", inner, computations=text)).codegen(CPU).buffers
    assert len(plan.time) < 400
