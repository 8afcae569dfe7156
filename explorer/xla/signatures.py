"""How a function's arguments and results, which are pytrees, correspond to the arrays of its module."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from itertools import combinations, islice
from typing import Any, Literal, NamedTuple

import numpy as np

from explorer.base.arrays import as_array, in_native_order, is_tensor
from explorer.base.errors import HloError
from explorer.xla import jaxlib_api, libraries
from explorer.xla.meshes.usage import MeshUsage
from explorer.xla.pallas.estimates import TracedKernel

_MOST_GUESSES = 1000  # at which of a Lowered's arguments were static
_ONLY_ARRAYS = TypeError, ValueError, AttributeError  # from a class of the user's that holds nothing else
ONE_PART = HloError(
    "a Compiled for several devices holds one device's part of the program, which cannot run alone",
    hint="Explore the function or its Lowered.",
)


@dataclass(frozen=True)
class FunctionCall:
    function: Any
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)


class Flat(NamedTuple):
    """A call's arguments as `jax.jit` sees them. Two calls share a module if they differ only in their leaves' data."""

    leaves: list[Any]
    structure: Any
    static: Sequence[Any] = ()


class ResultName(NamedTuple):
    role: Literal["returned", "state", "marker"]  # NNX adds its models' new state, and Equinox a marker to wait on
    path: tuple[Any, ...]  # indices and names
    replaces: tuple[int, ...] = ()  # the leaves of the arguments whose new value it is, as far as that is known


class Returned(NamedTuple):
    """What the way of tracing tells of a result."""

    part: int | None  # as `libraries.returned_part` gives it
    replaces: Mapping[int, tuple[int, ...]] | None = None  # by the number of each leaf; None if a library traced it


class Results(NamedTuple):
    names: list[ResultName]  # for each leaf
    nones: list[tuple[Any, ...]]  # the paths at which the function returns None


def _numbers_in(static: Any) -> Iterator[float]:
    for leaf in libraries.flatten(static)[0]:
        if is_dataclass(leaf) and not isinstance(leaf, type):
            yield from _numbers_in([getattr(leaf, each.name, None) for each in fields(leaf) if each.name != "parent"])
        elif isinstance(leaf, int | float | np.integer | np.floating) and not isinstance(leaf, bool):
            yield float(leaf) if isinstance(leaf, np.number) else leaf


class Misfit(Exception):
    """The arguments are not laid out as the function takes them."""


class OtherStatic(Misfit):
    """They are, but a static one has another value."""


@dataclass(frozen=True)
class StagedFunction:
    """A Lowered, Compiled or Exported of JAX's own, and the way to it from what its user's function takes."""

    stage: Any
    flatten: Callable[[Sequence[Any]], Flat]
    results: Results
    traced: Flat | None = None  # the call that was traced, if that was done here
    held: frozenset[int] = frozenset()  # the leaves that no positional argument gave, such as a model's weights
    kernels: Sequence[TracedKernel] = ()  # those of Pallas, if it was lowered here
    mesh_usage: MeshUsage | None = None  # likewise

    def with_arguments(self, args: Sequence[Any], flat: Flat) -> StagedFunction:
        leaves = libraries.flatten(args)[0]
        states = libraries.split(list(filter(libraries.is_nnx_object, leaves)))[1]
        given = set(map(id, [*leaves, *jaxlib_api.jax().tree.leaves(states)]))
        # A pytree may make a new leaf each time it is flattened. What the function holds stays the same object.
        pairs = enumerate(zip(flat.leaves, self.flatten(args).leaves))
        held = frozenset(k for k, (leaf, again) in pairs if leaf is again and id(leaf) not in given)
        return replace(self, traced=flat, held=held)

    def without_data(self) -> StagedFunction:
        """So that it keeps none of the user's arrays alive."""
        return replace(self, traced=self.traced and self.traced._replace(leaves=[]))

    @cached_property
    def types(self) -> list[tuple[tuple[Any, ...], str]]:
        """The shape and the element type of each leaf, used or not."""
        return [(tuple(info.shape), str(info.dtype)) for info in _leaf_types(self.stage)]

    @cached_property
    def kept(self) -> list[int]:
        """The leaves that the module has parameters for."""
        return jaxlib_api.kept_arguments(self.stage)

    @property
    def platform_index(self) -> list[Any]:
        """The first argument of an Exported for several platforms, which picks the CPU's code."""
        platforms = getattr(self.stage, "platforms", ())
        return [np.int32(platforms.index("cpu") if "cpu" in platforms else 0)] if len(platforms) > 1 else []

    @property
    def static_numbers(self) -> tuple[float, ...]:
        """The numbers among the arguments that were not traced, which the module may hold as constants."""
        return tuple(_numbers_in(self.traced.static if self.traced else ()))

    def leaves(self, args: Sequence[Any]) -> list[Any]:
        """Of positional arguments as the function takes them."""
        try:
            flat = self.flatten(args)
        except (TypeError, ValueError) as error:  # a library's own refusal
            raise Misfit(str(error)) from None
        if self.traced and flat.structure != self.traced.structure:
            raise Misfit("they are other in number, in nesting or in a model's settings than those it was traced with")
        for new, old in zip(flat.static, self.traced.static if self.traced else ()):
            if new is not old and (is_array(new) or new != old):
                raise OtherStatic(f"it was traced with the static value {old!r:.200}, not with {new!r:.200}")
        return flat.leaves


def is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, type)


def for_jax(tree: Any) -> Any:
    """JAX refuses torch's tensors, and arrays in the other byte order."""

    def is_foreign(leaf: Any) -> bool:
        return not leaf.dtype.isnative if isinstance(leaf, np.ndarray) else is_tensor(leaf)

    def native(leaf: Any) -> Any:
        return (array := as_array(leaf)).astype(in_native_order(array.dtype), copy=False) if is_foreign(leaf) else leaf

    leaves, structure = libraries.flatten(tree)
    return structure.unflatten(map(native, leaves)) if any(map(is_foreign, leaves)) else tree


def jit_flat(jitted: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Flat:
    positions, names = jaxlib_api.static_arguments(jitted)
    static = {position % len(args) for position in positions if -len(args) <= position < len(args)}
    dynamic = [None if position in static else value for position, value in enumerate(args)]
    keywords = {name: value for name, value in kwargs.items() if name not in names}
    leaves, structure = jaxlib_api.jax().tree.flatten((dynamic, keywords))
    return Flat(leaves, structure, [*(args[k] for k in sorted(static)), *(kwargs[n] for n in names if n in kwargs)])


def stage_flat(stage: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Flat:
    """A stage has forgotten its static arguments, so they may be left out. Its keywords may be left out too."""
    tree, wanted = jaxlib_api.jax().tree, stage.in_tree.children()[0].children()
    structures = [tree.structure(arg) for arg in args]
    may_be_static = [k for k, arg in enumerate(args) if not any(map(is_array, tree.leaves(arg)))]
    guesses = combinations(may_be_static, len(args) - len(wanted)) if len(args) >= len(wanted) else iter(())
    found = []
    for static in islice(guesses, _MOST_GUESSES):
        if [each for k, each in enumerate(structures) if k not in static] == wanted:
            leaves = tree.leaves(([arg for k, arg in enumerate(args) if k not in static], dict(kwargs or {})))
            found.append(Flat(leaves, None, [args[k] for k in static]))
    if not found:
        raise Misfit("they are other in number, in nesting or in a model's settings than those it was lowered with")
    if len(found) > 1:
        found = [flat for flat in found if all(map(_is_of_type, flat.leaves, _leaf_types(stage)))]
    if len(found) != 1:
        raise OtherStatic("a lowered function does not tell which of them were static, so leave those out")
    return found[0]


def _leaf_types(stage: Any) -> Sequence[Any]:
    is_exported = not hasattr(stage, "args_info")
    return list(stage.in_avals if is_exported else jaxlib_api.jax().tree.leaves(stage.args_info))


def _is_of_type(leaf: Any, wanted: Any) -> bool:
    """As far as a Python number's kind tells."""
    is_number = isinstance(leaf, int | float | complex)
    return is_array(leaf) or (is_number and np.asarray(leaf).dtype.kind == getattr(wanted.dtype, "kind", ""))


def results_of(stage: Any, returned: Returned) -> Results:
    structure, part = stage.out_tree, returned.part
    try:
        tree = structure.unflatten(range(structure.num_leaves))
        places = _places(tree)
    except _ONLY_ARRAYS:
        return Results([ResultName("returned", (str(k),)) for k in range(structure.num_leaves)], [])
    if part is None:
        own, added = places, []
    else:
        own = [(path[1:], number) for path, number in places if path[0] == str(part)]
        added = [(path, number) for path, number in places if path[0] != str(part) and number is not None]
    names = {number: ResultName("returned", path) for path, number in own if number is not None}
    names |= {number: ResultName("state" if path[1:] else "marker", path) for path, number in added}
    replaces, state = returned.replaces, [number for path, number in added if path[1:]]
    if replaces is None and state:
        variables = {number: _path(keys) for number, keys in libraries.updated_variables(tree).items()}
        names |= {number: ResultName("state", path) for number, path in variables.items()}
        replaces = _replaced_by_nnx(stage, state, variables)
    return Results(
        [names[k]._replace(replaces=(replaces or {}).get(k, ())) for k in range(structure.num_leaves)],
        [path for path, number in own if number is None],
    )


def _path(keys: Sequence[Any]) -> tuple[str, ...]:
    return tuple(jaxlib_api.jax().tree_util.keystr((key,), simple=True) for key in keys)


def _places(tree: Any) -> list[tuple[tuple[str, ...], Any]]:
    """Each leaf and each None, with its path."""
    found = jaxlib_api.jax().tree.leaves_with_path(tree, is_leaf=lambda node: node is None)
    return [(_path(keys), leaf) for keys, leaf in found]


def _replaced_by_nnx(
    stage: Any, state: Sequence[int], variables: Mapping[int, tuple[str, ...]]
) -> dict[int, tuple[int, ...]]:
    """`nnx.jit` returns either the `variables` that changed, or all the state of its models in the order it came."""
    try:
        arguments = stage.in_tree.unflatten(range(stage.in_tree.num_leaves))
    except _ONLY_ARRAYS:
        return {}
    if not variables:
        given = libraries.model_leaves(arguments)
        return {number: (leaf,) for number, leaf in zip(state, given)} if len(given) == len(state) else {}
    # A static argument shifts the positions of the others, so only the path within an argument tells.
    leaves: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for path, leaf in _places(arguments):
        leaves[path[2:]].append(leaf)
    return {number: (leaves[path[2:]][0],) for number, path in variables.items() if len(leaves[path[2:]]) == 1}
