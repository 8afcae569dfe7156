"""Arguments as their function takes them, and what becomes of them after `explore`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import explorer
from explorer import HloError, explore
from explorer.sources.arguments import lasting

X = np.arange(4, dtype=np.float32)
BIG = 5 << 20  # elements


def subject_of(source, *args):
    return explore(source, *args, target="interpreter")._exploration


def mixed(unused, tree, times, key, rate):
    return tree["a"] * times - tree["b"][0] * rate + jax.random.key_data(key)[1]


def arguments(scale, times=3):
    return X, {"b": [X * scale], "a": np.float64(X + scale)}, times, jax.random.key(scale), float(scale)


JITTED = jax.jit(mixed, static_argnums=2)
SOURCES = {
    "plain": lambda: mixed,
    "jitted": lambda: JITTED,
    "traced": lambda: JITTED.trace(*arguments(1)),
    "lowered": lambda: JITTED.lower(*arguments(1)),
    "exported": lambda: jax.export.export(JITTED)(*arguments(1)),
    "exported for two": lambda: jax.export.export(JITTED, platforms=("cuda", "cpu"))(*arguments(1)),
}


@pytest.mark.parametrize("source", SOURCES)
def test_arguments_are_taken_as_the_function_takes_them_or_as_the_module_does(source):
    exploration = subject_of(SOURCES[source](), *arguments(1))
    run = explorer.compile(exploration.compilation.module, "interpreter")
    np.testing.assert_array_equal(run(*exploration.bound(())), mixed(*arguments(1)))
    bound = exploration.bound(arguments(2))
    np.testing.assert_array_equal(run(*bound), mixed(*arguments(2)))
    np.testing.assert_array_equal(run(*exploration.bound(bound)), mixed(*arguments(2)))
    assert len(exploration.bound(bound[:2])) == 2


@pytest.mark.parametrize("function", [mixed, JITTED])
@pytest.mark.parametrize(
    ("given", "words"),
    [
        (arguments(1, times=4), "static value 3, not with 4"),
        ((X, {"a": X}, *arguments(1)[2:]), "in nesting"),
        ((X, {"a": X[:2], "b": [X]}, *arguments(1)[2:]), r"is f32\[4\], but the argument is f32\[2\]"),
        ((X.astype(np.int32),), r"is f32\[4\], but the argument is s32\[4\]"),
        ((X,) * 9, "in number"),
        (("text",), "do not fit"),
        (([[1.0], [1.0, 2.0]],), "do not fit"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(function, given, words):
    with pytest.raises(HloError, match=words):
        subject_of(function, *arguments(1)).bound(given)


def test_a_lowered_does_not_guess_which_number_was_static():
    lowered = jax.jit(lambda x, a, b: x * a + b, static_argnums=1).lower(X, 2, 3)
    assert subject_of(lowered, X, 3).arguments[1] == 3
    with pytest.raises(HloError, match="leave those out"):
        subject_of(lowered, X, 2, 3)


@pytest.mark.parametrize("size", [4, BIG])
@pytest.mark.parametrize("source", [jnp.negative, "x = f32[n] parameter(0)\ny = negate(x)"], ids=["function", "text"])
def test_a_trace_outlives_its_arguments(source, size):
    donated, deleted, changed = jnp.ones(size), jnp.ones(size), np.ones(size, np.float32)
    subjects = [subject_of(source, x) for x in (donated, deleted, changed)]
    jax.jit(lambda x: x + 1, donate_argnums=0)(donated).block_until_ready()
    assert donated.is_deleted() or size == BIG
    deleted.delete()
    changed[:] = 2
    assert all(np.all(exploration.arguments[0] == 1) for exploration in subjects)


def test_a_deleted_argument_is_refused():
    (x := jnp.ones(4)).delete()
    with pytest.raises(HloError, match="deleted"):
        explore(jnp.negative, x)


def test_only_what_can_change_is_copied_and_only_once():
    on_device, fixed, changing = jnp.ones(BIG), np.ones(8), np.ones(8)
    fixed.flags.writeable = False
    assert lasting(on_device).ctypes.data == on_device.unsafe_buffer_pointer()
    assert lasting(fixed) is fixed
    first = lasting(changing)
    assert lasting(changing) is first
    changing[7] = 2
    assert (lasting(changing)[7], first[7]) == (2, 1)
    spread = lasting(np.broadcast_to(changing, (1 << 40, 8)))
    assert spread.shape == (1 << 40, 8) and not np.shares_memory(spread[0], changing)


def test_zeros_that_stand_for_a_shape_are_kept_as_zeros():
    zeros = np.zeros((3, BIG // 8), np.float32)
    first = lasting(zeros)
    zeros[-1, -1] = -0.0
    assert not np.signbit(first[-1, -1]) and np.signbit(lasting(zeros)[-1, -1])


def test_what_has_no_data_here_is_made_up():
    found = []
    jax.jit(lambda x: found.append(subject_of(jnp.add, X, x))).trace(X)
    assert len(found[0].arguments) == 1


def test_a_type_that_we_cannot_run_still_opens():
    assert len(subject_of(lambda x: x.astype("float32"), jnp.ones(4, "int4")).arguments) == 1
