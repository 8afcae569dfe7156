"""Steps of Flax NNX and Equinox, in the forms that people write them."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import explorer
from explorer import HloError
from explorer.answers.exploration import open_exploration
from explorer.api.explore import explore
from explorer.base.arrays import arrays_of
from explorer.base.targets import CPU, INTERPRETER
from explorer.sources.keywords import Keywords
from explorer.xla.functions import FunctionCall

pytestmark = pytest.mark.filterwarnings("ignore:Some donated buffers")

X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)


def read(function, *args, **kwargs):
    return opened(FunctionCall(function, args, kwargs))


def opened(source, *arguments):
    """For the interpreter alone, since a compile adds nothing here."""
    return open_exploration(source, arguments, Keywords.parse(target="interpreter"))


def results(given, *arguments):
    return arrays_of(given.compilation.executable(INTERPRETER)(*given.bound(arguments)))


def holds(arrays, wanted):
    return any(each.shape == wanted.shape and np.allclose(each, wanted, atol=1e-6) for each in arrays)


def is_donating(given):
    return bool({"input_output_alias", "buffer_donor"} & given.compilation.module.attributes.keys())


@pytest.fixture
def nnx():
    return pytest.importorskip("flax.nnx", exc_type=ImportError)


def descend(model, x, rate=0.5):
    from flax import nnx

    loss, grads = nnx.value_and_grad(lambda model: (model(x) ** 2).mean())(model)
    nnx.update(model, jax.tree.map(lambda w, g: w - rate * g, nnx.state(model, nnx.Param), grads))
    return loss


def linear(nnx, seed=0):
    return nnx.Linear(4, 2, rngs=nnx.Rngs(seed))


def after_a_step(nnx, seed=0, x=X):
    descend(model := linear(nnx, seed), x)
    return model.kernel[...]


class Trainer:
    def __init__(self, model):
        self.model = model

    def step(self, x):
        return descend(self.model, x)


NNX_FORMS = {
    "jit": lambda nnx, model: read(nnx.jit(descend), model, X),
    "as a tree": lambda nnx, model: read(nnx.jit(descend, graph=False), model, X),
    "static": lambda nnx, model: read(nnx.jit(descend, static_argnums=2), model, X, 0.5),
    "keywords": lambda nnx, model: read(nnx.jit(descend, static_argnames="rate"), x=X, model=model, rate=0.5),
    "partial": lambda nnx, model: read(functools.partial(nnx.jit(descend), model), X),
    "cached partial": lambda nnx, model: read(nnx.cached_partial(nnx.jit(descend), model), X),
    "plain": lambda nnx, model: read(descend, model, X),
    "plain partial": lambda nnx, model: read(functools.partial(descend, model), X),
    "plain around a jit": lambda nnx, model: read(lambda models, x: nnx.jit(descend)(models["a"], x), {"a": model}, X),
    "twice": lambda nnx, model: read(lambda _, model, x: descend(model, x), model, model, X),
    "traced": lambda nnx, model: opened(nnx.jit(descend).trace(model, X), model, X),
    "lowered": lambda nnx, model: opened(nnx.jit(descend).lower(model, X), model, X),
}


@pytest.mark.parametrize("form", NNX_FORMS)
def test_an_nnx_step_keeps_its_update_and_leaves_the_model_alone(nnx, form):
    model = linear(nnx)
    given = NNX_FORMS[form](nnx, model)
    np.testing.assert_array_equal(model.kernel[...], linear(nnx).kernel[...])
    descend(model, X)
    assert holds(results(given), after_a_step(nnx))


@pytest.mark.parametrize("is_jitted", [False, True])
def test_a_method_that_changes_its_module(nnx, is_jitted):
    class Counter(nnx.Module):
        def __init__(self):
            self.total = nnx.Variable(jnp.full(4, 2.0))

        def add(self, x):
            self.total[...] += x.sum(0)

        __call__ = add = nnx.jit(add) if is_jitted else add

    for pick in (lambda counter: counter, lambda counter: counter.add):
        given = read(pick(counter := Counter()), X)
        np.testing.assert_array_equal(counter.total[...], 2)
        counter.add(X)
        assert holds(results(given), 2 + X.sum(0)) and holds(results(given, 2 * X), 2 + 2 * X.sum(0))


def test_a_function_that_changes_nothing_returns_only_its_result(nnx):
    model = linear(nnx)
    (only,) = results(read(lambda model, x: model(x), model, X))
    np.testing.assert_allclose(only, model(X), atol=1e-6)
    assert len(results(read(nnx.grad(lambda model, x: model(x).sum()), model, X))) == 2


def test_a_model_that_is_closed_over_is_refused_and_stays_whole(nnx):
    step, trainer = nnx.jit(descend), Trainer(model := linear(nnx))
    for function in (lambda x: step(model, x), trainer.step):
        with pytest.raises(HloError, match="Give the model as an argument"):
            read(function, X)
        np.testing.assert_array_equal(model.kernel[...], linear(nnx).kernel[...])


def test_an_nnx_step_takes_another_model(nnx):
    step = nnx.jit(descend, donate_argnums=0)
    given = read(step, model := linear(nnx), X)
    step(model, X)
    assert is_donating(given) and holds(results(given), after_a_step(nnx))
    assert holds(results(given, linear(nnx, 1), -X), after_a_step(nnx, 1, -X))
    with pytest.raises(HloError, match="do not fit"):
        given.bound((nnx.Linear(4, 3, rngs=nnx.Rngs(0)), X))


def test_the_compiled_nnx_step_opens_and_runs(nnx):
    lowered = nnx.jit(descend).lower(model := linear(nnx), X)
    trace = explore(lowered.compile(), model, X)
    assert holds(trace._compilation.executable(CPU)(*trace._exploration.arguments), after_a_step(nnx))
    assert len(explorer.load(lowered).entry.parameters) == 3


def mlp(seed=0):
    return eqx.nn.MLP(4, 2, 3, 1, key=jax.random.key(seed))


def improve(model, x, rate=0.5):
    grads = eqx.filter_grad(lambda model: jax.vmap(model)(x).sum())(model)
    return eqx.apply_updates(model, jax.tree.map(lambda g: -rate * g, grads))


def donating():
    return eqx.filter_jit(improve, donate="all")


EQUINOX_FORMS = {
    "jit": lambda model: read(donating(), model, X),
    "all but the first": lambda model: read(
        eqx.filter_jit(lambda x, m: improve(m, x), donate="all-except-first"), X, model
    ),
    "keywords": lambda model: read(donating(), x=X, model=model, rate=0.5),
    "partial": lambda model: read(functools.partial(donating(), model, rate=0.5), X),
    "its own partial": lambda model: read(eqx.Partial(donating(), model), X),
    "lowered": lambda model: opened(donating().lower(model, X, 0.5), model, X, 0.5),
    "plain": lambda model: read(improve, model, X),
}


@pytest.mark.parametrize("form", EQUINOX_FORMS)
def test_an_equinox_step_returns_its_model_and_keeps_its_donation(form):
    given = EQUINOX_FORMS[form](model := mlp())
    wanted = donating()(model, X)
    assert holds(results(given), wanted.layers[0].weight)
    assert is_donating(given) == (form != "plain")


def test_an_equinox_step_takes_another_model_and_no_other_static_value():
    given = read(donating(), mlp(), X, 0.5)
    assert holds(results(given, mlp(1), -X, 0.5), improve(mlp(1), -X).layers[0].weight)
    with pytest.raises(HloError, match="do not fit"):
        given.bound((mlp(), X, 0.25))


def test_an_equinox_step_on_shapes_alone():
    given = read(donating(), eqx.filter_eval_shape(mlp), jax.ShapeDtypeStruct(X.shape, X.dtype))
    assert (len(given.compilation.module.entry.parameters), len(given.arguments)) == (5, 0) and is_donating(given)


def test_the_weights_of_a_jitted_equinox_model_and_of_its_method_are_parameters():
    class Scale(eqx.Module):
        factor: jax.Array

        def times(self, x):
            return self.factor * x

        __call__, jitted = times, eqx.filter_jit(times)

    model = Scale(jnp.full(4, 3.0))
    for function in (model, model.times, model.jitted, eqx.filter_jit(model), functools.partial(model)):
        given = read(function, X)
        assert len(given.compilation.module.entry.parameters) == 2 and holds(results(given, -X), -3 * X)


@pytest.mark.parametrize(
    "function",
    [
        jax.pmap(lambda x, n: x * n, static_broadcasted_argnums=1, donate_argnums=0),
        eqx.filter_pmap(lambda x, n: x * n, donate="all"),
    ],
    ids=["jax", "equinox"],
)
def test_a_pmap_keeps_its_donation(function):
    x = jnp.asarray(X[None])
    trace = explore(function, x, 3)
    assert is_donating(trace._exploration) and not x.is_deleted()
    assert holds(arrays_of(trace._compilation.executable(CPU)(*trace._exploration.bound((-x, 3)))), -3 * X[None])


def test_a_partial_keeps_the_donation_of_a_jit():
    step = jax.jit(lambda x, w, power: x * w**power, donate_argnums=0, static_argnames="power")
    given = read(functools.partial(step, w=X, power=2), X)
    assert is_donating(given) and holds(results(given, -X), -(X**3))


@pytest.fixture
def shell():
    (shell := InteractiveShell.instance()).run_line_magic("load_ext", "explorer")
    yield shell
    InteractiveShell.clear_instance()


def test_a_magic_never_makes_the_call(nnx, shell):
    def logged(model, x):
        return float(step(model, x))

    step, model = nnx.jit(descend, donate_argnums=0), linear(nnx)
    shell.user_ns.update(step=step, model=model, x=X, logged=logged, ready=functools.partial(step, model, X))
    for call in ("step(model, x)", "ready()", "step.lower(model, x)", "step.trace(model, x)"):
        assert is_donating(shell.run_line_magic("hlo", f"{call} --target interpreter")._exploration)
    with pytest.raises(HloError, match="JAX cannot trace logged"):
        shell.run_line_magic("hlo", "logged(model, x)")
    np.testing.assert_array_equal(model.kernel[...], linear(nnx).kernel[...])
