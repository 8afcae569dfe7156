import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.xla_peer import compile_hlo
from explorer import reference
from explorer.answers.agreement import compare_values
from explorer.base.errors import HloError
from explorer.hlo.sizes import bind_sizes
from explorer.sources.loading import load
from explorer.xla import jaxlib_api
from explorer.xla.convert import to_hlo_text

WEIGHTS = np.random.default_rng(0).standard_normal((8, 40), np.float32)


def layer(x):
    return jnp.tanh(x @ WEIGHTS)


def agrees(text, function, *arguments):
    module = load(text)
    assert not module.problems
    got = reference.evaluate(module, arguments, sizes=bind_sizes(module, [x.shape for x in arguments]))
    agreement = compare_values(got, jax.tree.map(np.asarray, jax.jit(function)(*arguments)))
    assert agreement.agrees, agreement.summary


def rows(count):
    return np.random.default_rng(count).standard_normal((count, 8), np.float32)


def exported(function, shapes=("n, 8",)):
    scope = jax.export.SymbolicScope()
    specs = [jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), np.float32) for shape in shapes]
    return jax.export.export(jax.jit(function))(*specs)


@pytest.mark.parametrize("form", ["text", "lowered", "compiled", "exported"])
def test_each_form_keeps_its_constants(form):
    lowered = jax.jit(layer).lower(rows(3))
    sources = {"text": exported(layer, ["3, 8"]).mlir_module, "lowered": lambda: lowered, "compiled": lowered.compile}
    agrees(to_hlo_text(sources.get(form, lambda: exported(layer, ["3, 8"]))()), layer, rows(3))


def test_a_lowered_keeps_its_python_lines():
    assert "test_convert.py" in to_hlo_text(jax.jit(layer).lower(rows(3)))


POLYMORPHIC = {
    "layer": lambda x: jax.nn.gelu(layer(x), approximate=False) + jax.nn.relu(x).sum(),
    "softmax": lambda x: (jax.nn.softmax(x @ x.T), x.mean(0), x.var(), jnp.argmax(x, 0)),
    "reshape": lambda x: (jnp.concatenate([x, x]).reshape(-1), x.reshape(-1, 2)[::2], x[:, None] * x[None]),
    "slices": lambda x: (x[1:], x[:, 0], x[-1], x[::2], x[::-1], x[: x.shape[0] // 2], jnp.split(x, 2, 1)[1]),
    "gather": lambda x: (x[jnp.argsort(x[:, 0])], jnp.take(x, jnp.arange(x.shape[0]) % 8, axis=1)),
    "scatter": lambda x: x.at[jnp.arange(x.shape[0]) // 2].add(x),
    "windows": lambda x: (jnp.pad(x, 1), jnp.cumsum(x, 1), *jax.lax.top_k(x, 3)),
    "convolution": lambda x: jax.lax.conv(x.reshape(-1, 2, 4), WEIGHTS[:6, :3].reshape(3, 2, 3), [1], "SAME"),
    "narrow": lambda x: jnp.maximum(x.astype(jnp.bfloat16), -jnp.inf) * WEIGHTS[:, 0].astype(jnp.bfloat16),
    "gradient": jax.grad(lambda x: jax.nn.logsumexp(layer(x), 1).mean()),
    "scan": lambda x: jax.lax.scan(lambda total, row: (total + row, total * x.mean()), x[0], x),
    "cond": lambda x: jax.lax.cond(x[0, 0] > 0, lambda: x + 1, lambda: jnp.ones_like(x)),
}


@pytest.mark.parametrize("name", POLYMORPHIC)
def test_a_polymorphic_export_runs_for_any_size(name):
    text = to_hlo_text(exported(POLYMORPHIC[name]))
    assert "f32[n,8]" in text
    for count in (2, 5):
        agrees(text, POLYMORPHIC[name], rows(count))


def test_sizes_may_be_expressions_also_in_the_text_of_an_export():
    def function(x, y):
        return jnp.concatenate([x, x]) + y

    source = exported(function, ["n, 8", "2*n, 8"])
    for form in (source, source.mlir_module()):
        agrees(to_hlo_text(form), function, rows(3), rows(6))


def test_what_hlo_cannot_say_is_refused():
    with pytest.raises(HloError, match="a window cannot depend on a run-time size"):
        to_hlo_text(exported(lambda x: jnp.cumsum(x, 0)))


@pytest.mark.parametrize("source", ["func.func @main(", "func.func @main(%x: tensor<?xf32>", 3])
def test_a_bad_source_is_an_hlo_error(source):
    with pytest.raises(HloError):
        to_hlo_text(source)


def test_a_missing_jax_or_name_says_what_to_install(monkeypatch):
    with pytest.raises(HloError, match=r"has no jax\.gone\n.*pip install"):
        jaxlib_api._find("jax", "gone")
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(HloError, match=r"not installed\n.*pip install"):
        to_hlo_text("module {}")


def test_the_peer_keeps_64_bits_and_makes_new_results():
    program = compile_hlo("HloModule m\nENTRY e {\n x = f64[2] parameter(0)\n ROOT y = f64[2] add(x, x)\n}")
    x = np.array([1 + 2.0**-40, 3])
    assert np.array_equal(program(x), 2 * x)
    call = program.bind(x)
    assert call()[0] is not call()[0]
