"""Traces a function that is not jitted, and so does not say which of its arguments are static."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from explorer.xla import jaxlib_api, libraries
from explorer.xla.signatures import Flat, FunctionCall, Returned, is_array

_AN_OBJECT = object()


def trace_plain(call: FunctionCall) -> tuple[Any, Callable[[FunctionCall], Flat], Returned]:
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
    return traced, plain.flat, plain.returned


@dataclass
class _Plain:
    """A function that is not jitted. It works on copies of NNX's objects, and what it changes in them is a result."""

    is_traced: list[bool]  # for each leaf of the arguments
    returned: Returned = field(default=Returned(None))

    def _apart(self, call: FunctionCall) -> tuple[list[Any], list[Any], Any, Any]:
        """For each leaf what is traced and what is not, with None in the other; and the two structures."""
        leaves, structure = libraries.flatten((tuple(call.args), dict(call.kwargs)))
        graph, states = libraries.split(list(filter(libraries.is_nnx_object, leaves)))
        waiting, marks = iter(states), [*self.is_traced, *[False] * len(leaves)]
        pairs = [
            (next(waiting), _AN_OBJECT) if libraries.is_nnx_object(leaf) else (leaf, None) if traced else (None, leaf)
            for leaf, traced in zip(leaves, marks)
        ]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs], structure, graph

    def flat(self, call: FunctionCall) -> Flat:
        dynamic, static, structure, graph = self._apart(call)
        return Flat(jaxlib_api.jax().tree.leaves(dynamic), (structure, graph), static)

    def _with_updates(self, result: Any, states: Any, before: dict[Any, Any], numbers: dict[int, int]) -> Any:
        """`before` has the states' old leaves by path, and `numbers` their places among the arguments by id."""
        tree = jaxlib_api.jax().tree
        changed = {path: x for path, x in tree.leaves_with_path(states) if x is not before.get(path)}
        returned = set(map(id, tree.leaves(result)))
        updates = tree.map_with_path(lambda path, x: x if path in changed and id(x) not in returned else None, states)
        part = 0 if tree.leaves(updates) else None
        whole = result if part is None else (result, updates)
        replaced: dict[int, tuple[int, ...]] = {}
        for path, x in changed.items():
            if path in before and id(before[path]) in numbers:
                replaced[id(x)] = (*replaced.get(id(x), ()), numbers[id(before[path])])
        self.returned = Returned(part, {k: replaced.get(id(x), ()) for k, x in enumerate(tree.leaves(whole))})
        return whole

    def trace(self, call: FunctionCall) -> Any:
        """Through a new function each time, so that nothing is read from JAX's cache of traces, or stays in it."""
        jax, function = jaxlib_api.jax(), call.function
        dynamic, static, structure, graph = self._apart(call)

        @functools.wraps(function, updated=())
        def with_static(*args: Any, **kwargs: Any) -> Any:
            given = list(zip(structure.flatten_up_to((args, kwargs)), static))
            objects = libraries.merge(graph, [state for state, fixed in given if fixed is _AN_OBJECT])
            before, waiting = dict(jax.tree.leaves_with_path(libraries.split(objects)[1])), iter(objects)
            numbers = {id(leaf): number for number, leaf in enumerate(jax.tree.leaves((args, kwargs)))}
            leaves = [next(waiting) if fixed is _AN_OBJECT else x if fixed is None else fixed for x, fixed in given]
            args, kwargs = structure.unflatten(leaves)
            result = libraries.without_objects(function(*args, **kwargs))
            return self._with_updates(result, libraries.split(objects)[1], before, numbers)

        if not hasattr(function, "__name__"):
            with_static.__name__ = getattr(getattr(function, "func", None), "__name__", type(function).__name__)
        args, kwargs = structure.unflatten(dynamic)
        return jax.jit(with_static).trace(*args, **kwargs)
