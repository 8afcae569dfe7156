"""From what a user passes to the arguments of a module. Every call that takes arguments binds them here."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from explorer.dtypes import TOKEN, Array
from explorer.errors import HloError
from explorer.free_memory import WORTH_ASKING, check_memory
from explorer.hlo.ir import Instruction, Module
from explorer.hlo.shapes import ArrayShape
from explorer.outside import as_array, describe, in_native_order, is_tensor, token
from explorer.xla import jaxlib_api
from explorer.xla.signatures import Misfit, OtherStatic, Staged, is_array

_MOST_NAMES = 12
_copies: WeakValueDictionary[int, Array] = WeakValueDictionary()  # by the id of the original


def for_text(module: Module, arguments: Sequence[Any]) -> Sequence[Any]:
    """One value for each parameter, or for the first few."""
    if len(arguments) > len(module.entry.parameters):
        cause = f"{len(arguments)} given, but the parameters of {module.entry.name} are: {_names(module)}"
        raise HloError(f"too many arguments: {cause}")
    return arguments


def for_function(module: Module, staged: Staged, arguments: Sequence[Any], own: Sequence[Any] = ()) -> list[Any]:
    """For arguments as the function takes them or, failing that, one for each parameter of its module.

    `own` are the trace's, which stand for what the function holds: a model's weights, keywords, a partial's arguments.
    """
    try:
        leaves = dict(enumerate(staged.leaves(arguments)))
        held = {k: value for k, value in zip(slots(module, staged), own) if k in staged.held}
        known = {k: leaf for k, leaf in leaves.items() if k not in staged.held} | held
        return _fitted(module, [*staged.platform_index, *(known.get(k, _UNKNOWN) for k in staged.kept)])
    except Misfit as misfit:
        why = misfit
    if not isinstance(why, OtherStatic) and len(arguments) <= len(module.entry.parameters):
        try:
            return _fitted(module, arguments)
        except Misfit as misfit:
            why = misfit if all(map(is_array, arguments)) and not isinstance(why, _OtherType) else why
    hint = (
        f"Give them as the function takes them, or one for each parameter of its module: {_names(module)}. "
        "For other shapes or static values, explore the function again."
    )
    raise HloError(f"the arguments do not fit {module.name}: {why}", hint=hint)


def as_traced(module: Module, staged: Staged) -> list[Any]:
    assert staged.traced
    return _fitted(module, [staged.traced.leaves[k] for k in staged.kept])


def slots(module: Module, staged: Staged) -> list[int | None]:
    """For each parameter, the leaf of the function's arguments that it takes. Those that JAX puts first take none."""
    return [*[None] * (len(module.entry.parameters) - len(staged.kept)), *staged.kept]


_UNKNOWN = object()


class _OtherType(Misfit):
    pass


def _is_token(parameter: Instruction) -> bool:
    return isinstance(parameter.shape, ArrayShape) and parameter.dtype is TOKEN


def _fitted(module: Module, values: Sequence[Any]) -> list[Any]:
    """Up to the first that has only a shape. Tokens may be left out."""
    jax, waiting = jaxlib_api.jax(), list(reversed(values))
    arguments: list[Any] = []
    for parameter in module.entry.parameters:
        if not waiting or waiting[-1] is _UNKNOWN or isinstance(waiting[-1], jax.ShapeDtypeStruct):
            return arguments
        if not _is_token(parameter):
            arguments.append(_checked(parameter, waiting.pop()))
            continue
        if waiting[-1] is None or describe(waiting[-1]) in ("a Token", describe(token())):
            waiting.pop()
        arguments.append(token())
    if waiting:
        raise Misfit("there are too many")
    return arguments


def _checked(parameter: Instruction, given: Any) -> Any:
    """With the element type that JAX would give it."""
    jax, shape = jaxlib_api.jax(), parameter.shape
    if not isinstance(shape, ArrayShape):
        return given
    value = jaxlib_api.plain_array(as_array(given) if is_tensor(given) else given)
    if isinstance(value, np.ndarray | np.generic) and in_native_order(value.dtype) != shape.dtype.numpy:
        value = np.asarray(value, jax.dtypes.canonicalize_dtype(in_native_order(value.dtype)))
    if is_array(value):
        dims, has_type = value.shape, in_native_order(value.dtype) == shape.dtype.numpy
    else:  # Python's numbers take the parameter's type when they run
        numbers = np.array(value, object)
        dims, has_type = numbers.shape, all(isinstance(each, int | float | complex) for each in numbers.flat)
    has_dims = len(dims) == len(shape.dims) and all(a == b or not isinstance(b, int) for a, b in zip(dims, shape.dims))
    if not (has_type and has_dims):
        found = describe(np.broadcast_to(np.zeros((), value.dtype), dims) if is_array(value) else value)
        raise _OtherType(f"its parameter {parameter.name} is {shape}, but the argument is {found}")
    return value


def _names(module: Module) -> str:
    names = [parameter.name for parameter in module.entry.parameters]
    return ", ".join(names[:_MOST_NAMES]) + ", …" * (len(names) > _MOST_NAMES) or "none"


def lasting(value: Any) -> Any:
    """The same values, safe from a later donation, deletion or change in place. Only what needs it is copied."""
    jax = sys.modules.get("jax")
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(map(lasting, value))
    if jax and isinstance(value, jax.Array):
        if value.is_deleted():
            raise HloError("an argument has been deleted, or donated to an earlier call", hint=_ONLY_SHAPES)
        # A view of XLA's buffer keeps it alive and unchanged, since XLA then copies it rather than donate it.
        # A small array is copied, which leaves its donation as it is.
        array = as_array(value)
        return array if array.nbytes > WORTH_ASKING else _copy(array, id(value))
    if is_tensor(value):
        return _copy(as_array(value), id(value))
    return _copy(value, id(value)) if isinstance(value, np.ndarray) and _can_change(value) else value


_ONLY_SHAPES = "Give the array that took its place, or a jax.ShapeDtypeStruct to run on made-up data."


def _can_change(array: Array) -> bool:
    base: Any = array
    while isinstance(base, np.ndarray):
        if base.flags.writeable:
            return True
        base = base.base
    return isinstance(base, bytearray) or (isinstance(base, memoryview) and not base.readonly)


def _copy(array: Array, identity: int) -> Array:
    """Traces of the same unchanged array share one copy, and a broadcast stays one."""
    stored = np.asarray(array)[(*(slice(1 if step == 0 else None) for step in array.strides), ...)]
    copy = _copies.get(identity)
    if copy is None or not _same_bytes(copy, stored):
        check_memory(stored.nbytes, "keeping a copy of an argument that is writeable")
        _copies[identity] = copy = stored.copy()
        copy.flags.writeable = False
    return copy if copy.shape == array.shape else np.broadcast_to(copy, array.shape)


def same_values(a: Any, b: Any) -> bool:
    """Of two arguments for parameters of one shape."""
    if a is b:
        return True
    if isinstance(a, tuple) or isinstance(b, tuple):
        return all(map(same_values, a, b))
    if is_array(a) and is_array(b):
        return _same_bytes(as_array(a), as_array(b))
    return bool(np.array_equal(a, b))


def _same_bytes(a: Array, b: Array) -> bool:
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    step = 1 << 18  # elements, so that no second copy is made
    rows = [each.reshape(-1) if each.flags.c_contiguous else each.flat for each in (a, b)]
    return all(rows[0][k : k + step].tobytes() == rows[1][k : k + step].tobytes() for k in range(0, a.size, step))
