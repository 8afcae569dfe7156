"""Describes a call of a jitted function as plain data, which keeps none of the user's objects alive."""

from __future__ import annotations

import dataclasses
import inspect
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, NamedTuple

from explorer.base.dtypes import BY_NUMPY
from explorer.xla import jaxlib_api, libraries
from explorer.xla.jaxlib_api import JitCall, JitLowering
from explorer.xla.watching.changes import UNCOMMITTED, CallArgument, CallSignature, Fixed, a_or_an
from explorer.xla.watching.definitions import Definition, definition_of, is_all_jax, is_in_jax
from explorer.xla.watching.values import fixed, with_fields


class TracedCall(NamedTuple):
    """What is known once a function is traced. Its arrays have their names, and as yet no types."""

    name: str
    function: Callable[[], object] | None  # a weak reference, where the object is known
    definition: Definition | None  # None for one of JAX's own ops
    signature: CallSignature
    origin: str = ""  # JAX's words for where the function is defined
    is_body: bool = False  # of a loop or a branch that was called outside any jit
    meshes: Sequence[dict[str, int]] = ()  # of its arrays and its context. GSPMD's HLO names none
    device_ids: Sequence[int] = ()  # in the order of the partitions, if there are several


def traced_call(call: JitCall) -> TracedCall:
    if behind := libraries.call_behind_filter_jit(call.function, call.args, _NumberedArray):
        return _filtered_call(call, behind[0], *behind[1])
    if not is_all_jax(definition := definition_of(call.function)):
        definition = ("pmap" if call.is_pmap else "jit", call.name, *definition)
        return TracedCall(call.name, _reference(call.function), definition, _Trees().of(call), call.origin)
    bodies, parameters = jaxlib_api.bodies_of_primitive(call.function)
    if not (own := tuple(body for body in bodies if _is_users(jaxlib_api.origin_of(body)))):
        return TracedCall(call.name, None, None, CallSignature(()))
    plain = {f"its `{name}`": each for name, value in parameters.items() if (each := fixed(value)).shown}
    definition = (call.name, *map(jaxlib_api.origin_of, own))
    return TracedCall(call.name, _reference(own[-1]), definition, CallSignature((), settings=plain), is_body=True)


def _filtered_call(call: JitCall, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> TracedCall:
    """Equinox takes every leaf that is no array as static, and its function may be a pytree too."""
    trees, is_plain = _Trees(is_filtered=True), isinstance(function, FunctionType)
    if not is_plain:
        trees.walk("self", function)
    signature = trees.of(
        call._replace(
            parameters=inspect.signature(function), args=args, kwargs=kwargs, static_numbers=(), static_names=()
        )
    )
    definition = ("filter_jit", call.name, *definition_of(function, *jaxlib_api.jax().tree.leaves(function)))
    return TracedCall(call.name, _reference(function if is_plain else call.function), definition, signature)


def derived_call(lowering: JitLowering, original: TracedCall | None, transformations: Sequence[str]) -> TracedCall:
    """What JAX makes of a jitted function under `grad` or `vmap`. Its forward and backward passes are two programs."""
    origin = jaxlib_api.origin_of(lowering.jaxpr)
    names = CallSignature([CallArgument(name, "") for name in jaxlib_api.argument_names(lowering.jaxpr)])
    if original and original.definition:
        if jaxlib_api.keeps_arguments(transformations):
            names = CallSignature(original.signature.arguments)
        signature = replace(names, statics=original.signature.statics, metadata=original.signature.metadata)
        definition = (*original.definition, "transformed", *transformations)
        return TracedCall(lowering.name, original.function, definition, signature)
    return TracedCall(
        lowering.name, None, (lowering.name, origin, *transformations) if _is_users(origin) else None, names
    )


def lowered_call(traced: TracedCall, lowering: JitLowering) -> TracedCall:
    names = [each.name for each in traced.signature.arguments]
    if len(names) != len(lowering.arrays) or len(set(names)) != len(names):
        names = [""] * len(lowering.arrays)
    places: dict[int, tuple[str, int]] = {}
    arguments = []
    for name, (aval, sharding), is_donated in zip(names, lowering.arrays, lowering.donated):
        place, devices = places.get(id(sharding)) or places.setdefault(id(sharding), _place(sharding))
        is_weak = bool(getattr(aval, "weak_type", False))
        arguments.append(CallArgument(name, type_of(aval), is_weak, place, is_donated, devices))
    settings = {**traced.signature.settings, **dict(_settings(lowering))} if traced.definition else {}
    meshes = _meshes(lowering)
    return traced._replace(
        signature=replace(traced.signature, arguments=arguments, settings=settings, era=jaxlib_api.cache_era()),
        meshes=jaxlib_api.sizes_of_meshes(meshes),
        device_ids=[device.id for mesh in meshes[:1] for device in mesh.devices.flat],
    )


def _meshes(lowering: JitLowering) -> list[Any]:
    """Those of several real devices."""
    chosen = (each for values in lowering.choices.values() if isinstance(values, frozenset) for each in values)
    shardings = [*(sharding for _, sharding in lowering.arrays), *chosen]
    meshes = [*(getattr(each, "mesh", None) for each in shardings), lowering.mesh]
    real = jaxlib_api.jax().sharding.Mesh
    return [mesh for mesh in meshes if isinstance(mesh, real) and mesh.size > 1]


def type_of(aval: Any) -> str:
    if not hasattr(aval, "shape") or not hasattr(aval, "dtype"):
        return type(aval).__name__
    element = BY_NUMPY.get(aval.dtype)
    return f"{element.name if element else aval.dtype}[{','.join(map(str, aval.shape))}]"


def _is_users(origin: str) -> bool:
    _, _, place = origin.partition(" at ")
    return bool(place) and not is_in_jax(place)


def _reference(function: object) -> Callable[[], object] | None:
    try:
        return weakref.ref(function)
    except TypeError:
        return None


def _place(sharding: Any) -> tuple[str, int]:
    if sharding is None:
        return UNCOMMITTED, 0
    devices = jaxlib_api.devices_in_order(sharding)
    if isinstance(sharding, jaxlib_api.jax().sharding.NamedSharding):
        words = f"P({', '.join(map(repr, sharding.spec))}) on {_mesh(sharding.mesh)}"
    elif len(devices) == 1:
        words = f"{devices[0].platform}:{devices[0].id} (committed)"
    else:
        words = f"{a_or_an(type(sharding).__name__)} over {len(devices)} devices"
    if devices and sharding.memory_kind not in (None, "device", "unpinned_host"):
        words += f" in {sharding.memory_kind}"
    return words, hash(tuple((device.platform, device.id) for device in devices))


def _mesh(mesh: Any) -> str:
    kinds = ("" if kind.name == "Auto" else f" ({kind.name.lower()})" for kind in mesh.axis_types)
    return "the mesh " + ", ".join(f"{name}={size}{kind}" for (name, size), kind in zip(mesh.shape.items(), kinds))


def _settings(lowering: JitLowering) -> Iterator[tuple[str, Fixed]]:
    for name, value in jaxlib_api.tracing_settings().items():
        if "mesh_context" not in name:
            described = fixed(value)._replace(is_data=False)
            if hasattr(value, "platform") and hasattr(value, "id"):
                described = described._replace(shown=f"{value.platform}:{value.id}")
            yield f"JAX's setting `{name.removesuffix('_context_manager')}`", described
    yield (
        "the current mesh",
        fixed(lowering.mesh)._replace(shown="none" if lowering.mesh.empty else _mesh(lowering.mesh)),
    )
    for name, value in lowering.choices.items():
        yield f"jit's `{name}`", fixed(value)


@dataclass
class _NumberedArray:
    """Stands for an array that JAX gets in another order than the user gave it."""

    number: int


class _Trees:
    """Gathers what the arguments of one call consist of."""

    def __init__(self, is_filtered: bool = False) -> None:
        self._is_filtered = is_filtered
        self._names: dict[int, str] = {}
        self._statics: dict[str, Fixed] = {}
        self._containers: dict[str, str] = {}
        self._metadata: dict[str, Fixed] = {}

    def of(self, call: JitCall) -> CallSignature:
        count = len(call.args)
        positional = _positional_names(call.parameters, count)
        static = {*call.static_names} & {*call.kwargs} | {
            positional[n] for n in call.static_numbers if -count <= n < count
        }
        for name, value in [*zip(positional, call.args), *((name, call.kwargs[name]) for name in sorted(call.kwargs))]:
            if name in static:
                self._statics.update(with_fields(name, value))
            else:
                self.walk(name, value)
        arrays = [CallArgument(name, "") for _, name in sorted(self._names.items())]
        keywords = dict.fromkeys(positional, False) | dict.fromkeys(call.kwargs, True)
        return CallSignature(arrays, self._statics, self._containers, self._metadata, keywords)

    def walk(self, name: str, value: object) -> None:
        if node := jaxlib_api.pytree_node(value):
            children, extra = node
            self._containers[name] = "None" if value is None else a_or_an(type(value).__name__)
            if extra is not None and not isinstance(value, dict | tuple | list):  # theirs is their keys
                self._metadata.update(_static_parts(name, value, extra, {key for key, _ in children}))
            for key, child in children:
                self.walk(name + key, child)
        elif isinstance(value, _NumberedArray):
            self._names[value.number] = name
        elif self._is_filtered:
            self._statics.update(with_fields(name, value))
        else:
            self._names[len(self._names)] = name


def _static_parts(name: str, node: object, extra: object, children: set[str]) -> Iterator[tuple[str, Fixed]]:
    """Those of a dataclass have the names of its fields: those marked as static, or that `extra` holds."""
    if extra is node:
        yield from with_fields(name, node)
        return
    held = set(map(id, extra)) if isinstance(extra, tuple) else set()
    named = {
        f".{each.name}": value
        for each in (dataclasses.fields(node) if dataclasses.is_dataclass(node) else ())
        if id(value := getattr(node, each.name, None)) in held or each.metadata.get("static")
    }
    for key, value in named.items():
        yield from with_fields(name + key, value) if key not in children else ()
    if not named:
        yield from with_fields(f"{name}.<metadata>", extra)


def _positional_names(signature: inspect.Signature | None, count: int) -> list[str]:
    parameters = list(signature.parameters.values()) if signature else []
    named = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    rest = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), "args")
    return [*named[:count], *(f"{rest}[{number}]" for number in range(count - len(named)))]
