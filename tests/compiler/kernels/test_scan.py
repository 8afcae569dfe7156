import pytest

from tests.cases.case import case, computation, given, random
from tests.compiler.kernels.heroes import TARGETS, check, check_sizes, made, schedules, small, with_edges


def window(dims, axis, backwards=False):
    reach = dims[axis] - 1
    sizes = [dims[axis] if d == axis else 1 for d in range(len(dims))]
    pads = [("0_%d" if backwards else "%d_0") % reach if d == axis else "0_0" for d in range(len(dims))]
    return f"window={{size={'x'.join(map(str, sizes))} pad={'x'.join(pads)}}}"


def both_ways(dims, axis, to_apply, operands="x, z"):
    return [f"reduce-window({operands}), {window(dims, axis, back)}, to_apply={to_apply}" for back in (False, True)]


def shape(dtype, dims):
    return f"{dtype}[{','.join(map(str, dims))}]"


@TARGETS
@pytest.mark.parametrize(
    ("dims", "axis"),
    [((3,), 0), ((70, 5), 1), ((2, 3, 133), 2), ((9, 256, 1), 1), ((41, 3), 0), ((3, 11, 7, 45), 1), ((0, 5), 1)],
)
def test_shapes(dims, axis, target):
    sums = case("sums", *both_ways(dims, axis, "add_f32"), x=small(shape("f32", dims)), z=given("f32", 3))
    check(sums, target, "scan" if all(dims) else "")


@pytest.mark.parametrize("dims", [(67, 3), (5, 15, 10)])
def test_short_rows_take_a_lane_each(dims):
    lines = both_ways(dims, len(dims) - 1, "add_f32")
    check(case("short", *lines, x=small(shape("f32", dims)), z=given("f32", 3)), "cpu", "across rows")


@pytest.mark.parametrize(
    ("target", "dims"),
    [("cpu", (1_100_003,)), ("cpu", (400_001, 3)), ("cpu", (30_001, 40)), ("sim", (2, 40_004)), ("sim", (301, 3))],
)
def test_a_long_axis_is_cut_into_parts(target, dims):
    lines = both_ways(dims, dims.index(max(dims)), "add_s32")
    sums = case("parts", *lines, x=random(shape("s32", dims)), z=given("s32", 7))
    check(sums, target)
    assert all("parts of each are totalled first" in schedule.reason for schedule in schedules(sums.text, target))


@TARGETS
@pytest.mark.parametrize(
    ("dtype", "op", "first", "make"),
    [
        ("pred", "xor", True, random),
        ("s8", "multiply", 1, random),
        ("u64", "minimum", 2**63, random),
        ("bf16", "add", 0, small),
        ("f16", "minimum", float("inf"), with_edges),
        ("f32", "maximum", -float("inf"), with_edges),
        ("f64", "add", -0.0, small),
        ("c64", "add", 1j, small),
    ],
)
def test_types(dtype, op, first, make, target):
    lines = [both_ways((5, 43), axis, f"{op}_{dtype}")[axis] for axis in (0, 1)]
    check(case(dtype, *lines, x=make(f"{dtype}[5,43]"), z=given(dtype, first)), target)


@TARGETS
def test_a_computation_that_does_not_commute(target):
    """Affine maps, composed."""
    lines = ["m = multiply(a, c)", "t = multiply(b, c)", "s = add(t, d)", "tuple(m, s)"]
    compose = computation("compose", "a:s32[] b:s32[] c:s32[] d:s32[]", *lines)
    scans = [line for axis in (0, 1) for line in both_ways((6, 76), axis, "compose", "x, y, one, zero")]
    inputs = {"x": lambda rng: random("s32[6,76]")(rng) | 1, "y": random("s32[6,76]")}
    check(case("affine", *scans, computations=compose, one=given("s32", 1), zero=given("s32", 0), **inputs), target)


@TARGETS
def test_elementwise_ops_on_both_sides_join_its_kernel(target):
    lines = [
        "y = abs(x)",
        "z = f32[] constant(0)",
        f"s = {both_ways((4, 50), 1, 'add_f32', 'y, z')[0]}",
        "subtract(s, x)",
    ]
    exclusive = case("fused", *lines, x=small("f32[4,50]"))
    check(exclusive, target)
    assert len(schedules(exclusive.text, target)) == 1


@pytest.mark.parametrize("other", ["size=8 pad=7_0", "size=9 pad=8_1", "size=9 pad=8_0 stride=2", "size=9 pad=4_4"])
def test_other_windows_are_no_scans(other):
    sums = case(
        "other", f"reduce-window(x, z), window={{{other}}}, to_apply=add_s32", x=small("s32[9]"), z=small("s32[]")
    )
    check(sums, "cpu", "loop")


@TARGETS
def test_run_time_sizes(target):
    for dims, axis in [((77, 20), 1), ((77, 20, 99), 1)]:
        sums = case("sizes", *both_ways(dims, axis, "add_s32"), x=small(shape("s32", dims)), z=given("s32", 0))
        sizes = [(n, 20, c)[: len(dims)] for n, c in [(3, 300), (1, 1), (0, 2)]]
        calls = [made(small(shape("s32", size)), given("s32", 0)) for size in sizes]
        check_sizes(sums.text.replace("77", "n").replace("99", "c"), target, *calls)
