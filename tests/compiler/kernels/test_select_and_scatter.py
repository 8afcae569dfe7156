import pytest

from tests.cases.case import case, computation, given, random
from tests.compiler.kernels.heroes import TARGETS, check, check_sizes, made, schedules, small, with_edges

POOL = "window={size=1x3x3x1 stride=1x2x2x1}, select=ge_f32, scatter=add_f32"


@TARGETS
@pytest.mark.parametrize(
    ("dims", "window", "windows"),
    [
        ("7,75", "size=2x3 stride=2x3", "3,25"),
        ("7,75", "size=3x3 stride=2x2 pad=1_1x1_1", "4,38"),
        ("7,75", "size=2x4", "6,72"),
        ("7,37", "size=2x1 stride=3x1 pad=4_3x0_0", "5,37"),
        ("7,19", "size=2x2 stride=1x2 pad=-1_0x1_-2", "5,9"),
        ("7,19", "size=2x3 rhs_dilate=2x3 lhs_dilate=2x1", "11,13"),
        ("20,19", "size=17x16 stride=3x3", "2,2"),
        ("2,19", "size=3x3", "0,17"),
        ("0,19", "size=1x3 pad=1_1x0_0", "2,17"),
    ],
)
def test_windows(dims, window, windows, target):
    line = f"f32[{dims}] select-and-scatter(x, s, z), window={{{window}}}, select=ge_f32, scatter=subtract_f32"
    inputs = {"x": with_edges(f"f32[{dims}]"), "s": random(f"f32[{windows}]"), "z": given("f32", 0.5)}
    check(case(window, line, **inputs), target)


@TARGETS
@pytest.mark.parametrize("dtype", ["pred", "s8", "u64", "bf16", "f64", "c64"])
def test_types(dtype, target):
    first = ["p = real(a)", "q = real(b)"] if dtype == "c64" else ["p = copy(a)", "q = copy(b)"]
    select = computation("select", f"a:{dtype}[] b:{dtype}[]", *first, "compare(p, q), direction=LT")
    scatter = "or" if dtype == "pred" else "add"
    line = f"select-and-scatter(x, s, z), window={{size=3x1 stride=2x1}}, select=select, scatter={scatter}_{dtype}"
    inputs = {"x": small(f"{dtype}[9,36]"), "s": small(f"{dtype}[4,36]"), "z": given(dtype, 0)}
    check(case(dtype, line, computations=select, **inputs), target)


@TARGETS
def test_a_pad_before_and_a_slice_after_join_its_kernel(target):
    gradient = case(
        "pool",
        "low = f32[] constant(-inf)",
        "zero = f32[] constant(0)",
        "padded = pad(x, low), padding=0_0x0_1x0_1x0_0",
        f"spread = select-and-scatter(padded, s, zero), {POOL}",
        "slice(spread), slice={[0:2], [0:8], [0:8], [0:40]}",
        x=with_edges("f32[2,8,8,40]"),
        s=random("f32[2,4,4,40]"),
    )
    check(gradient, target)
    assert len(schedules(gradient.text, target)) == 1


@TARGETS
def test_run_time_sizes(target):
    shapes = {"x": small("f32[77,5,5,99]"), "s": small("f32[77,2,2,99]"), "z": given("f32", 0)}
    text = case("sizes", f"select-and-scatter(x, s, z), {POOL}", **shapes).text.replace("77", "n").replace("99", "c")
    calls = [made(small(f"f32[{n},5,5,{c}]"), small(f"f32[{n},2,2,{c}]"), shapes["z"]) for n, c in [(2, 35), (0, 1)]]
    check_sizes(text, target, *calls)


@pytest.mark.parametrize(
    ("dims", "window", "padding", "kept"),
    [
        ("3,70,9,200", "size=1x3x3x1 stride=1x2x2x1", "0_0x1_2x0_0x0_0", "[1:3], [1:71], [0:9], [0:200]"),
        ("1,3,21,38", "size=1x1x3x3 stride=1x1x2x2", "0_0x0_0x0_1x1_1", "[0:1], [0:3], [0:21], [1:39]"),
        ("300,301", "size=2x3 stride=3x3 pad=1_0x2_1", "0_0x0_0", "[0:300], [0:301]"),
    ],
)
def test_a_band_notes_its_windows_and_their_source(dims, window, padding, kept):
    gradient = case(
        "bands",
        "low = f32[] constant(-inf)",
        f"padded = pad(x, low), padding={padding}",
        f"pooled = reduce-window(padded, low), window={{{window}}}, to_apply=maximum_f32",
        f"spread = select-and-scatter(padded, negate(pooled), z), window={{{window}}}, select=ge_f32, scatter=add_f32",
        f"slice(spread), slice={{{kept}}}",
        x=with_edges(f"f32[{dims}]"),
        z=given("f32", 0),
    )
    check(gradient, "cpu", "band")
