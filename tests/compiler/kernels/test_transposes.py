"""Tiled transposes, on the CPU and on the simulator."""

import pytest

import explorer
from explorer.simulator.counters import LineCounters
from tests.cases.case import case, random


def shape(dtype, dims):
    return f"{dtype}[{','.join(map(str, dims))}]"


def plain(dtype, dims, order):
    line = f"{shape(dtype, [dims[d] for d in order])} transpose(x), dimensions={{{','.join(map(str, order))}}}"
    return case(f"{shape(dtype, dims)} to {order}", line, x=random(shape(dtype, dims)))


def fused(name, *lines, **inputs):
    return case(name, "t = f32[96,80] transpose(x), dimensions={1,0}", *lines, x=random("f32[80,96]"), **inputs)


ALIGNED = [
    *(plain(dtype, (96, 160), (1, 0)) for dtype in ("f32", "f64", "bf16", "s8", "pred")),
    plain("f32", (2, 12, 12, 48), (0, 3, 1, 2)),
    plain("f32", (2, 48, 12, 12), (0, 2, 3, 1)),
    plain("f32", (16, 5, 24), (2, 1, 0)),
    plain("f64", (400, 10), (1, 0)),
    plain("f32", (20, 16, 16), (0, 2, 1)),
    fused("added", "add(t, y)", y=random("f32[96,80]")),
    fused("flattened", "f = f32[7680] reshape(t)", "add(f, y)", y=random("f32[7680]")),
    fused("two outputs", "add(t, y)", "subtract(t, y)", y=random("f32[96,80]")),
    fused("padded", "z = f32[] constant(2)", "f32[104,96] pad(t, z), padding=8_0x8_8"),
    fused("sliced", "f32[88,72] slice(t), slice={[8:96], [3:75]}"),
    fused("reversed", "reverse(t), dimensions={0,1}"),
    fused("repeated", "f32[3,96,80] broadcast(t), dimensions={1,2}"),
    fused(
        "two tiles",
        "u = f64[96,80] transpose(w), dimensions={1,0}",
        "sum = add(t, y)",
        "wide = f64[96,80] convert(sum)",
        "multiply(wide, u)",
        y=random("f32[96,80]"),
        w=random("f64[80,96]"),
    ),
    case("symmetric", "t = f32[72,72] transpose(x), dimensions={1,0}", "add(x, t)", x=random("f32[72,72]")),
]
RAGGED = [
    plain("f32", (131, 67), (1, 0)),
    plain("f32", (601, 477), (1, 0)),
    plain("f16", (3, 57, 9), (0, 2, 1)),
    plain("c64", (70, 69), (1, 0)),
    plain("c128", (63, 66), (1, 0)),
]
NARROW = [plain("f32", (1000, 3), (1, 0)), plain("f32", (6, 1000), (1, 0)), plain("u8", (2, 1024, 4), (0, 2, 1))]


def run_tiled(example, target, text=None, schedule="transpose"):
    program = explorer.compile(text or example.text, target)
    example.check(program(*example.inputs), explorer.compile(example.text, "interpreter")(*example.inputs))
    assert [kernel.schedules[target].partition(":")[0] for kernel in program.trace.kernels] == [schedule]
    return program


@pytest.mark.parametrize("example", ALIGNED + RAGGED, ids=repr)
def test_on_the_cpu(example):
    run_tiled(example, "cpu")


@pytest.mark.parametrize("example", ALIGNED + RAGGED + NARROW, ids=repr)
def test_on_the_gpu(example):
    profiles = run_tiled(example, "sim")._executable.runner.device.profiles
    counters = sum((profile.total for profile in profiles.values()), LineCounters())
    assert counters.bank_conflicts == 0
    if example.inputs[0].dtype.kind != "c":  # whose parts may be loaded one after the other
        # A warp's 64 bytes of f16 touch three sectors where rows are odd.
        assert counters.sector_efficiency >= (2 / 3 if any(example is ragged for ragged in RAGGED) else 0.9)


@pytest.mark.parametrize(("target", "schedule"), [("cpu", "loop"), ("sim", "transpose")])
def test_run_time_sizes(target, schedule):
    text = plain("f32", (71, 73), (1, 0)).text.replace("71", "N").replace("73", "M")
    for dims in [(1, 1), (3, 5), (64, 32), (301, 75)]:
        run_tiled(plain("f32", dims, (1, 0)), target, text, schedule)


@pytest.mark.parametrize("target", ["cpu", "sim"])
def test_a_transpose_that_keeps_the_minor_dimension_is_a_plain_loop(target):
    (kernel,) = explorer.explore(plain("f32", (40, 50, 32), (1, 0, 2)).text, target=target).kernels
    assert kernel.schedules[target].startswith("loop")
