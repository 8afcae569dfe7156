"""Traces a function that is not jitted, and so does not say which of its arguments are static."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from explorer.xla import jaxlib_api, libraries
from explorer.xla.signatures import Call, Flat, is_array

_AN_OBJECT = object()


def trace_plain(call: Call) -> tuple[Any, Callable[[Call], Flat], int | None]:
    """Floats are traced, unless the function needs their values, as in `if rate > 0`."""
    leaves = libraries.flatten((tuple(call.args), dict(call.kwargs)))[0]
    try:
        plain = _Plain([is_array(leaf) or isinstance(leaf, float | complex) for leaf in leaves])
        traced = plain.trace(call)
    except jaxlib_api.jax().errors.ConcretizationTypeError:
        if not any(isinstance(leaf, float) for leaf in leaves):
            raise
        plain = _Plain(list(map(is_array, leaves)))
        traced = plain.trace(call)
    return traced, plain.flat, 0 if plain.has_updates else None


@dataclass
class _Plain:
    """A function that is not jitted. It works on copies of NNX's objects, and what it changes in them is a result."""

    is_traced: list[bool]  # for each leaf of the arguments
    has_updates: bool = False

    def _apart(self, call: Call) -> tuple[list[Any], list[Any], Any, Any]:
        """For each leaf what is traced and what is not, with None in the other; and the two structures."""
        leaves, structure = libraries.flatten((tuple(call.args), dict(call.kwargs)))
        graph, states = libraries.split(list(filter(libraries.is_nnx_object, leaves)))
        waiting, marks = iter(states), [*self.is_traced, *[False] * len(leaves)]
        pairs = [
            (next(waiting), _AN_OBJECT) if libraries.is_nnx_object(leaf) else (leaf, None) if traced else (None, leaf)
            for leaf, traced in zip(leaves, marks)
        ]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs], structure, graph

    def flat(self, call: Call) -> Flat:
        dynamic, static, structure, graph = self._apart(call)
        return Flat(jaxlib_api.jax().tree.leaves(dynamic), (structure, graph), static)

    def trace(self, call: Call) -> Any:
        """Through a new function each time, so that nothing is read from JAX's cache of traces, or stays in it."""
        jax, function = jaxlib_api.jax(), call.function
        dynamic, static, structure, graph = self._apart(call)

        @functools.wraps(function, updated=())
        def with_static(*args: Any, **kwargs: Any) -> Any:
            given = list(zip(structure.flatten_up_to((args, kwargs)), static))
            objects = libraries.merge(graph, [state for state, fixed in given if fixed is _AN_OBJECT])
            before, waiting = jax.tree.leaves(libraries.split(objects)[1]), iter(objects)
            leaves = [next(waiting) if fixed is _AN_OBJECT else x if fixed is None else fixed for x, fixed in given]
            args, kwargs = structure.unflatten(leaves)
            result = libraries.without_objects(function(*args, **kwargs))
            known = set(map(id, [*before, *jax.tree.leaves(result)]))
            updates = jax.tree.map(lambda x: None if id(x) in known else x, libraries.split(objects)[1])
            self.has_updates = bool(jax.tree.leaves(updates))
            return (result, updates) if self.has_updates else result

        if not hasattr(function, "__name__"):
            with_static.__name__ = getattr(getattr(function, "func", None), "__name__", type(function).__name__)
        args, kwargs = structure.unflatten(dynamic)
        return jax.jit(with_static).trace(*args, **kwargs)
