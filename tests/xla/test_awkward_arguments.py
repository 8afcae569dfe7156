"""Arguments and constants in forms that are easy to take for others."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest

import explorer

jax = pytest.importorskip("jax")
jnp = jax.numpy

X = np.ones(4, "float32")


@jax.tree_util.register_pytree_node_class
class Converting:
    def __init__(self, w):
        self.w = w

    def tree_flatten(self):
        return (jnp.asarray(self.w) if isinstance(self.w, np.ndarray) else self.w,), None

    @classmethod
    def tree_unflatten(cls, _, leaves):
        return cls(*leaves)


@dataclasses.dataclass(frozen=True)
class Settings:
    scale: float


def saved_text(trace, tmp_path):
    trace.save(tmp_path / "t.json")
    return (tmp_path / "t.json").read_text()


def test_a_pytree_that_makes_its_leaves_brings_new_values():
    trace = explorer.explore(lambda tree: jnp.log(tree.w), Converting(X))
    assert trace.first_nan(Converting(-X))["nan"]


@pytest.mark.parametrize("static", [Settings(1444.25), np.float32(1444.25)])
def test_a_static_number_does_not_leave_in_any_form(static, tmp_path):
    scaled = jax.jit(lambda x, by: x * getattr(by, "scale", by), static_argnums=1)
    assert "1444.25" not in saved_text(explorer.explore(scaled, X, static, compiler="explorer", target="cpu"), tmp_path)


def test_a_saved_loop_keeps_its_static_count_of_steps(tmp_path):
    trace = explorer.explore(lambda x, n: jax.lax.fori_loop(0, n, lambda _, x: jnp.tanh(x), x), X, 1234)
    trace.save(tmp_path / "t.json")
    assert "constant(1234)" in str(explorer.explore(tmp_path / "t.json").module)


@pytest.mark.parametrize("form", ["exported", "text"])
def test_a_captured_array_of_one_element_does_not_leave(form, tmp_path):
    bias = np.float32([4.1274066])
    shifted = jax.jit(lambda x: x + bias)
    source = jax.export.export(shifted)(X) if form == "exported" else shifted.lower(X).as_text()
    assert "4.1274" not in saved_text(explorer.explore(source, target="cpu"), tmp_path)


def test_a_changed_ref_is_refused_by_xlas_run():
    def add(total, x):
        total[...] += x

    with pytest.raises(explorer.HloError, match=r"jax\.Ref"):
        explorer.explore(jax.jit(add), jax.new_ref(X), X).first_departure()


def test_a_file_that_was_edited_before_the_first_trace_shows_no_false_text(tmp_path):
    (tmp_path / "model.py").write_text("import jax.numpy as jnp\ndef f(x):\n    return jnp.sin(x) * 2.0\n")
    script = """import model, pathlib, numpy
path = pathlib.Path("model.py")
path.write_text(path.read_text().replace("sin", "cos"))
import explorer
trace = explorer.explore(model.f, numpy.ones(2, "f4"), target="interpreter")
assert "cos" not in "".join(stage.text for stage in trace.stages if stage.kind == "python")"""
    subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, check=True)
