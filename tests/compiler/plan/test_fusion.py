import numpy as np
import pytest

import explorer
from explorer.base.options import Options
from explorer.base.symbolic import divisions
from explorer.base.targets import CPU
from explorer.compiler.compilation import ExplorerCompilation
from tests.programs import module, workload


def record(source, **options):
    return ExplorerCompilation(explorer.load(source), [CPU], Options(**options)).record


def decision(source, name):
    (found,) = [d for d in record(source).decisions if d.topic == "fusion" and d.subject.name == name]
    return f"{found.choice}: {found.reason}"


@pytest.mark.parametrize("name", ["gelu", "softmax", "layer_norm", "adam", "column_sum", "norm", "argmax"])
def test_is_one_kernel(name):
    assert len(record(workload(name)).kernels) == 1


@pytest.mark.parametrize("dims", ["8,16", "2,5,300", "200000,10", "96,50257", "n,m", "1,7"])
def test_softmax_is_one_kernel_at_other_sizes(dims):
    *rows, _ = dims.split(",")
    kept = ",".join(map(str, range(len(rows))))
    text = module(
        f"x = f32[{dims}] parameter(0)",
        "e = exponential(x)",
        f"total = reduce(e, f32[] constant(0)), dimensions={{{len(rows)}}}, to_apply=add_f32",
        f"spread = f32[{dims}] broadcast(total), dimensions={{{kept}}}",
        "ROOT y = divide(e, spread)",
    )
    assert len(record(text).kernels) == 1


def test_softmax_computes_each_exponential_once():
    trace = explorer.explore(workload("softmax"), target="cpu")
    (loops,) = [stage for stage in trace.stages if stage.name == "loops"]
    assert loops.text.count("= exp(") == 1
    assert trace.kernels[0].bytes == 2 * 4096 * 1024 * 4


def test_the_fused_module_is_hlo_that_means_the_same():
    text = workload("layer_norm").read_text().replace("4096", "6")
    (fused,) = [stage for stage in record(text).stages if stage.name == "fusion"]
    random = np.random.default_rng(0)
    arguments = [random.standard_normal(shape, np.float32) for shape in [(6, 1024), (1024,), (1024,)]]
    before, after = (explorer.compile(source, "interpreter")(*arguments) for source in (text, fused.text))
    assert " fusion(" in fused.text
    np.testing.assert_array_equal(before, after)


def test_a_costly_value_is_not_computed_over_and_over():
    text = module(
        "x = f32[100] parameter(0)",
        "e = exponential(x)",
        "spread = f32[50,100] broadcast(e), dimensions={1}",
        "ROOT y = add(spread, f32[50,100] parameter(1))",
    )
    assert decision(text, "e") == "written to memory by fusion.1: each element would be computed 50 times"


def test_a_reduction_read_at_other_rows_goes_through_memory():
    text = module(
        "x = f32[64,64] parameter(0)",
        "total = reduce(x, f32[] constant(0)), dimensions={1}, to_apply=add_f32",
        "spread = f32[64,64] broadcast(total), dimensions={1}",
        "ROOT y = add(x, spread)",
    )
    assert "rows other than its own" in decision(text, "total")


def test_results_that_share_an_input_share_a_kernel():
    text = module("x = f32[1000] parameter(0)", "ROOT t = tuple(sine(x), cosine(x))")
    assert len(record(text).kernels) == 1
    assert len(record(text, fusion=False).kernels) == 2


def rolls(steps, size=1000):
    lines = [f"x0 = s32[{size}] parameter(0)"]
    for k in range(steps):
        cut = size - 2**k % size
        lines += [
            f"low{k} = slice(x{k}), slice={{[{cut}:{size}]}}",
            f"high{k} = slice(x{k}), slice={{[0:{cut}]}}",
            f"rolled{k} = concatenate(low{k}, high{k}), dimensions={{0}}",
            f"x{k + 1} = add(x{k}, rolled{k})",
        ]
    return module(*lines)


def test_code_stays_linear_in_the_graph():
    sizes = [len(next(s for s in record(rolls(steps)).stages if s.name == "loops").lines) for steps in (15, 30)]
    assert sizes[1] < 2.5 * sizes[0]
    x = wanted = np.arange(1000, dtype=np.int32)
    for k in range(30):
        wanted = wanted + np.roll(wanted, 2**k)
    np.testing.assert_array_equal(explorer.compile(rolls(30))(x), wanted)


@pytest.mark.parametrize("step", ["add(x{k}, x0)", "reverse(x{k}), dimensions={{0}}"])
def test_long_chains_need_no_deep_stack(step):
    text = module("x0 = s32[9] parameter(0)", *(f"x{k + 1} = {step.format(k=k)}" for k in range(3000)))
    x = np.arange(9, dtype=np.int32)
    np.testing.assert_array_equal(explorer.compile(text)(x), x * 3001 if "add" in step else x)


def test_a_loop_is_cut_where_a_pad_changes_sides():
    text = module(
        "x = f32[40,100] parameter(0)", "p = pad(x, f32[] constant(7)), padding=1_1x2_3", "ROOT y = negate(p)"
    )
    assert " where " not in next(stage for stage in record(text).stages if stage.name == "vectorised").text
    x = np.arange(4000, dtype=np.float32).reshape(40, 100)
    np.testing.assert_array_equal(explorer.compile(text)(x), -np.pad(x, [(1, 1), (2, 3)], constant_values=7))


@pytest.mark.parametrize("reduced", ["x", "turned"])
def test_a_large_transpose_stays_out_of_a_row_kernel(reduced):
    text = module(
        "x = f32[512,512] parameter(0)",
        "turned = transpose(x), dimensions={1,0}",
        "y = tanh(turned)",
        f"sums = reduce({reduced}, f32[] constant(0)), dimensions={{1}}, to_apply=add_f32",
        "ROOT t = tuple(y, sums)",
    )
    assert sorted(kernel.schedules["cpu"].split(":")[0] for kernel in record(text).kernels) == ["rows", "transpose"]


def test_indices_stay_short_through_reshapes_and_transposes():
    x = wanted = np.arange(2310, dtype=np.int32)
    lines = ["x0 = s32[2310] parameter(0)"]
    for k, dims in enumerate([[6, 35, 11], [21, 10, 11], [14, 15, 11], [22, 7, 15], [33, 14, 5]] * 2):
        lines.append(f"x{k + 1} = transpose(s32{dims} reshape(x{k})), dimensions={{2,1,0}}")
        wanted = wanted.reshape(dims).T
    fusions = ExplorerCompilation(explorer.load(module(*lines)), [], Options()).fused.fusions.values()
    assert max(divisions(position) for fusion in fusions for position in fusion.positions) < 500
    np.testing.assert_array_equal(explorer.compile(module(*lines))(x), wanted)
