import pytest

import explorer
from tests.view.layers import layers


@pytest.fixture(scope="module")
def trace():
    return explorer.explore(layers(2), target="cpu")


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("dot layer_1", ["mixed.2", "mixed.3"]),
        ("model.py:1 layer_0/mlp", ["square.1", "total.1"]),
        ("line:12 scope:attention", ["active.0", "active.2"]),
        ("shape:F32[128, 128] name:.3", ["w.3"]),
        (" %out.3\n", ["out.3"]),
        ("op:all-gather", []),
        ("op:reduce-scatter", []),
        ("cell:3", []),
        ("(*", []),
    ],
)
def test_every_word_of_a_query_must_match(trace, query, names):
    assert [op.name for op in trace.find(query)] == names


def test_a_result_says_what_the_op_is_and_a_whole_name_comes_first(trace):
    dot = trace.find("mixed.3")[0]
    assert (dot.op, dot.shape, dot.computation, dot.operands) == ("dot", "f32[64,128]", "main", ("normed.3", "w.3"))
    assert (dot.scope, dot.source) == ("jit(model)/layer_1/mlp", "model.py:11")
    assert (dot.flops, dot.bytes) == (2 * 64 * 128 * 128, 4 * (2 * 64 * 128 + 128 * 128))
    assert trace.find("c")[0].name == "c"


def test_a_fusion_has_the_costs_of_its_kernel(trace):
    fusions = {op.name: (op.flops, op.bytes) for op in trace.find("op:fusion", stage="fusion")}
    assert fusions == {kernel.name: (kernel.flops, kernel.bytes) for kernel in trace.kernels}


def test_neighbours_come_nearest_first_and_not_by_way_of_a_constant(trace):
    near = {op.name: op.distance for op in trace.neighbours("total.0", 2)}
    assert near == {"total.0": 0, "square.0": 1, "zero": 1, "scale.0": 1, "x": 2, "wide.0": 2}


def test_finding_in_the_input_does_not_compile():
    trace = explorer.explore(layers(1))
    assert len(trace.find()) == 23 and "record" not in vars(trace._compilation)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda trace: trace.find(3), "a query is text"),
        (lambda trace: trace.find("dot", stage="fuson"), "no HLO stage 'fuson'"),
        (lambda trace: trace.find("op:all_gather"), "no op 'all_gather'(.|\n)*Did you mean all-gather"),
        (lambda trace: trace.find("layer_9 op:exp"), "Did you mean exponential"),
        (lambda trace: trace.find("op:reduce_scatter"), "Did you mean reduce-scatter"),
        (lambda trace: trace.find("op:dot_general"), "Did you mean dot\\?"),
        (lambda trace: trace.find("op:zzz"), "This stage has add, "),
        (lambda trace: trace.find("shap:f32"), "no field shap:(.|\n)*Did you mean shape:"),
        (lambda trace: trace.find("lines:12"), "Did you mean line:"),
        (lambda trace: trace.neighbours("mixed"), "no instruction is named mixed"),
        (lambda trace: trace.neighbours("x", -1), "radius must be"),
    ],
)
def test_bad_input_is_named(trace, call, cause):
    with pytest.raises(explorer.HloError, match=cause):
        call(trace)


def test_our_kernels_are_counted_without_the_tiles_of_the_text():
    text = "a = f32[1024,4]{1,0:T(8,128)} parameter(0)\nb = f32[1024,4]{1,0:T(8,128)} negate(a)"
    trace = explorer.explore(text, target="cpu", compiler="explorer")
    assert trace.find("op:fusion", stage="fusion")[0].bytes == trace.kernels[0].bytes == 2 * 1024 * 4 * 4
