import numpy as np
import pytest

from tests.cases.case import case, computation, given, random
from tests.compiler.kernels.heroes import TARGETS, check, check_sizes, made, small

ROWS = "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1"
POINTS = "inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1"
SECOND = computation("second", "a:f32[] b:f32[]", "copy(b)")
BOTH = computation("both", "a:f32[] b:s8[] c:f32[] d:s8[]", "m = subtract(c, a)", "s = add(b, d)", "tuple(m, s)")
LAYOUTS = {
    "rows": ("9,37", "50,1", "50,37", ROWS),
    "columns": (
        "37,9",
        "50",
        "37,50",
        "update_window_dims={0}, inserted_window_dims={1}, scatter_dims_to_operand_dims={1}, index_vector_dim=1",
    ),
    "sliding_windows": (
        "8,3,13",
        "2,12",
        "2,12,3,5",
        "update_window_dims={0,2,3}, scatter_dims_to_operand_dims={2,0}, index_vector_dim=0",
    ),
    "whole_planes": (
        "9,7,11",
        "4,5,1",
        "4,5,1,7,11",
        "update_window_dims={2,3,4}, scatter_dims_to_operand_dims={0}, index_vector_dim=2",
    ),
    "batched": (
        "7,4,3",
        "5,1,4",
        "5,2,4",
        "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, "
        "input_batching_dims={1}, scatter_indices_batching_dims={2}",
    ),
    "one_point": ("9", "1", "", "inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=0"),
    "one_point_of_three": (
        "9,9,9",
        "3",
        "",
        "inserted_window_dims={0,1,2}, scatter_dims_to_operand_dims={0,1,2}, index_vector_dim=0",
    ),
    "no_index": ("3", "6,0", "6,2", "update_window_dims={1}, scatter_dims_to_operand_dims={}, index_vector_dim=1"),
    "no_updates": ("9,3", "0,1", "0,3", ROWS),
    "empty_windows": ("9,3", "4,1", "4,0", ROWS),
    "empty_operand": ("0,3", "4,1", "4,3", ROWS),
}


@TARGETS
@pytest.mark.parametrize("name", LAYOUTS)
def test_dimension_numbers(name, target):
    x, i, u, numbers = LAYOUTS[name]
    lines = [f"scatter(x, i, u), {numbers}, to_apply={to_apply}" for to_apply in ("add_f32", "second")]
    lines.append(f"scatter(x, y, i, u, v), {numbers}, to_apply=both")
    arrays = {"x": f"f32[{x}]", "y": f"s8[{x}]", "u": f"f32[{u}]", "v": f"s8[{u}]"}
    inputs = {key: small(shape) for key, shape in arrays.items()}
    check(case(name, *lines, computations=SECOND + BOTH, i=random(f"s32[{i}]", -1, 10), **inputs), target)


@TARGETS
@pytest.mark.parametrize(
    ("dtype", "ops", "size"),
    [
        ("pred", "or and", 12),
        ("s8", "add maximum", 12),
        ("u8", "add", 11),
        ("u16", "multiply", 12),
        ("s32", "add minimum xor multiply", 11),
        ("u64", "maximum and subtract", 11),
        ("f16", "add", 11),
        ("bf16", "add maximum", 12),
        ("f64", "add minimum", 11),
        ("c64", "add subtract", 11),
    ],
)
def test_types_and_computations(dtype, ops, size, target):
    lines = [f"scatter(x, i, u), {POINTS}, to_apply={op}_{dtype}" for op in ops.split()]
    inputs = {"x": small(f"{dtype}[{size}]"), "i": random("s32[70]", -1, 13), "u": small(f"{dtype}[70]")}
    check(case(dtype, *lines, **inputs), target)


@TARGETS
@pytest.mark.parametrize("dtype", ["s8", "u8", "s16", "u32", "s64", "u64"])
def test_indices_at_the_ends_of_their_type(dtype, target):
    limits = np.iinfo(dtype.replace("s", "int").replace("u", "uint"))
    far = [2**32 + 1] * (limits.bits == 64)
    indices = [0, 5, 127, limits.min, limits.max, limits.max // 2 + 1, limits.min + 1, *far]
    line = f"scatter(x, i, u), {POINTS}, to_apply=add_s32"
    check(case(dtype, line, x=small("s32[300]"), i=given(dtype, indices), u=random(f"s32[{len(indices)}]")), target)


@pytest.mark.parametrize(("updates", "columns"), [(3000, 300), (100, 5000)])
def test_tasks_keep_the_order_of_updates(updates, columns):
    line = f"scatter(x, i, u), {ROWS}, to_apply=add_f32"
    inputs = {"x": f"f32[13,{columns}]", "u": f"f32[{updates},{columns}]"}
    arrays = {key: random(shape) for key, shape in inputs.items()}
    check(case("order", line, i=random(f"s32[{updates},1]", -1, 14), **arrays), "cpu", "tasks")


@TARGETS
def test_unique_indices_and_updates_made_from_the_operand(target):
    lines = [
        "y = negate(x)",
        "u = reverse(y), dimensions={0}",
        f"scatter(y, i, u), {ROWS}, unique_indices=true, to_apply=multiply_f32",
    ]
    check(case("unique", *lines, x=random("f32[300,5]"), i=lambda rng: rng.permutation(300)[:, None] - 3), target)


@pytest.mark.parametrize(
    ("dtype", "to_apply", "expect"),
    [
        ("f32", "add_f32", "atomic add"),
        ("f32", "maximum_f32", "compare-and-swap"),
        ("f32", "second", "the last update wins"),
        ("s8", "add_s8", "plain stores"),
    ],
)
def test_how_a_gpu_settles_updates_that_meet(dtype, to_apply, expect):
    inputs = {"x": small(f"{dtype}[9]"), "i": random("s32[700]", 0, 9), "u": small(f"{dtype}[700]")}
    check(
        case("meet", f"scatter(x, i, u), {POINTS}, to_apply={to_apply}", computations=SECOND, **inputs), "sim", expect
    )


@TARGETS
def test_run_time_sizes(target):
    lines = [f"{name} = scatter(x, i, u), {ROWS}, to_apply={to}" for name, to in [("a", "add_f32"), ("b", "second")]]
    text = case("sizes", *lines, "tuple(a, b)", computations=SECOND, **dict.fromkeys("xiu", given("s32", 0))).text
    for shape in ("f32[n,c]", "s32[m,1]", "f32[m,c]"):
        text = text.replace("s32[] parameter", f"{shape} parameter", 1)
    sizes = [(5, 40, 37), (1, 3, 1), (0, 3, 2), (4, 0, 2)]
    calls = [made(small(f"f32[{n},{c}]"), small(f"s32[{m},1]", -1, 6), small(f"f32[{m},{c}]")) for n, m, c in sizes]
    check_sizes(text, target, *calls)
