"""The Python stage holds the code that was traced, as it was then, and no other."""

import functools
import importlib
import linecache
import os
import sys
import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import explorer

X = np.ones(4, "float32")


def code(*given):
    (stage,) = [stage for stage in explorer.explore(*given, target="interpreter").stages if stage.name == "python"]
    return "\n".join(line.text for line in stage.lines if line.place)


def run_cell(text, monkeypatch):
    """As IPython runs one: its text is in `linecache` alone."""
    name, text = f"<ipython-input-1-{abs(hash(text)):x}>", textwrap.dedent(text)
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(keepends=True), name))
    names = {"jax": jax, "jnp": jnp, "X": X, "code": code}
    exec(compile(text.replace("%time", "pass #"), name, "exec"), names)
    return names["shown"]


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ("key = 'sécret'; shown = code(lambda x: jnp.sin(x), X)  # secret", "lambda x: jnp.sin(x)"),
        ("%time secret\nshown = code(lambda x: -x, X)", "lambda x: -x"),
        ("f, g, h = lambda x: -x, lambda x: 'secret', lambda x: f(x) * 2\nshown = code(h, X)", None),
        ("fs = {'secret': lambda x: (x +\n  x), 'b': 'secret'}\nshown = code(fs['secret'], X)", "lambda x: (x +\n  x)"),
        (
            "def outer():\n  key = 'secret'\n  def f(x):\n    return -x\n  return code(f, X)\nshown = outer()",
            "def f(x):\n  return -x",
        ),
        (
            "def outer(key='secret'): return code(lambda x: sum([x * k for k in (2, 3)]), X)\nshown = outer()",
            "lambda x: sum([x * k for k in (2, 3)])",
        ),
        (
            "class Model:\n  key = 'secret'\n  def __call__(self, x):\n    return -x\nshown = code(Model(), X)",
            "def __call__(self, x):\n  return -x",
        ),
    ],
)
def test_nothing_that_stands_near_the_traced_code_is_shown(cell, shown, monkeypatch):
    assert run_cell(cell, monkeypatch) == (shown or "lambda x: -x  …  lambda x: f(x) * 2")


def negated(x):
    return -jnp.sin(x)


class Negated:
    def __call__(self, x):
        return negated(x)


@pytest.mark.parametrize(
    "function",
    [negated, jax.jit(negated), jax.vmap(negated), functools.partial(negated), Negated(), lambda x: negated(x)],
    ids=["plain", "jitted", "mapped", "partial", "object", "lambda"],
)
def test_whatever_started_the_tracing_is_not_shown(function):
    def negated(secret):  # of the same name as what it traces
        start = jax.jit(function).lower
        return start(secret)

    lowered = negated(X)
    for given in (lowered, lowered.compile()):
        assert "return -jnp.sin(x)" in code(given) and "secret" not in code(given) and "lowered" not in code(given)


def test_the_first_caller_of_a_jitted_function_is_not_shown():
    jitted = jax.jit(negated)

    def earlier(secret):
        return jitted(secret)

    earlier(np.ones(6, "float32"))
    assert code(jitted, np.ones(6, "float32")) == "def negated(x):\n    return -jnp.sin(x)"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a module whose function returns an expression, and gives its name."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def written(result, above=""):
        path = tmp_path / "edited.py"
        path.write_text(f"import jax.numpy as jnp\n{above}def f(x):\n    return {result}\n")
        os.utime(path)
        return "edited"

    yield written
    del sys.modules["edited"]


@pytest.mark.parametrize("edit", [("jnp.cos(x)",), ("2 * jnp.sqrt(x)",), ("jnp.cos(x)", "key = 1\n\n")])
def test_an_edited_file_shows_the_version_that_was_traced(write, edit):
    module = importlib.import_module(write("jnp.sin(x)"))
    first = explorer.explore(module.f, X, target="interpreter")
    write(*edit)
    assert code(module.f, X) == "def f(x):\n    return jnp.sin(x)"
    assert code(importlib.reload(module).f, X) == f"def f(x):\n    return {edit[0]}"
    assert "jnp.sin(x)" in first.stages[0].text


def test_a_version_that_is_gone_is_not_replaced_by_another(write):
    module = importlib.import_module(write("jnp.sin(x)"))
    write("jnp.cos(x)")
    trace = explorer.explore(module.f, X, target="interpreter")
    assert "edited.py has been edited" in trace.stages[0].text and "cos" not in trace.stages[0].text
    assert trace.find("op:sine")[0].source == "edited.py:3"
