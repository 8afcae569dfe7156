"""From a Python function and its arguments to the very module that JAX, Flax or Equinox lowers for them."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from explorer.base.errors import HloError
from explorer.base.targets import Target
from explorer.xla import jaxlib_api, libraries
from explorer.xla.meshes.usage import MeshUsage, mesh_usage
from explorer.xla.pallas.estimates import TracedKernel, traced_kernels
from explorer.xla.plain_functions import trace_plain
from explorer.xla.signatures import Flat, Returned, StagedFunction, for_jax, is_array, jit_flat, results_of, stage_flat
from explorer.xla.signatures import FunctionCall as FunctionCall


class TracingError(HloError):
    pass


class _Lowering(NamedTuple):
    lowered: Any
    kernels: Sequence[TracedKernel] = ()
    mesh_usage: MeshUsage | None = None


Rearrange = Callable[[Sequence[Any]], FunctionCall]
"""Makes the call that is traced from the user's positional arguments."""

STAGES = ("Traced", "Lowered", "Compiled", "Exported")
_CLOSED_OVER = "NNX cannot change a model that the function closes over. Give the model as an argument."
_CALLS_BACK = "JAX lowers a callback, such as jax.debug.print, only for a device that it has. Take the callback out."
_NO_CONTEXT = "requires a non-empty mesh in context", "not under a mesh context", "context mesh cannot be empty"
_IN_TRAINING = (
    "Explore a function that gives the model what it needs, such as"
    " lambda v, x, key: model.apply(v, x, mutable=['batch_stats'], rngs={'dropout': key})."
)


def is_stage(value: object, *kinds: str) -> bool:
    """Whether it is one of the named classes of `jax.stages`, or a library's form of one. This does not import jax."""
    jax = sys.modules.get("jax")
    classes = tuple(getattr(jax.export if kind == "Exported" else jax.stages, kind) for kind in kinds) if jax else ()
    return isinstance(libraries.inner_stage(value), classes)


def is_function(value: object) -> bool:
    return callable(value) and not is_stage(value, "Traced", "Compiled")


def holds_arrays(value: Any) -> bool:
    if "jax" not in sys.modules:
        return False
    return any(is_array(leaf) or libraries.is_nnx_object(leaf) for leaf in libraries.flatten(value)[0])


def is_program(call: FunctionCall) -> bool:
    """Whether it is to be traced. Making such a call might change the user's model, or use up their arrays."""
    if "jax" not in sys.modules or getattr(call.function, "__name__", "") in ("lower", "trace"):
        return False
    inner = _opened(call)
    return _is_jitted(inner.function) or holds_arrays([inner.args, dict(inner.kwargs)]) or _is_model(inner.function)


def on_copies(call: FunctionCall) -> FunctionCall:
    """A call that can be made at no cost to the user's models and arrays."""
    return with_leaves(_opened(call), lambda leaf: leaf.copy() if isinstance(leaf, jaxlib_api.jax().Array) else leaf)


def on_shapes(call: FunctionCall) -> FunctionCall:
    """A call that is traced to the same module, and whose arguments hold none of the user's arrays."""
    jax = jaxlib_api.jax()

    def shape_of(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array | np.ndarray) or isinstance(leaf, jax.core.Tracer):
            return leaf
        kind, sharding = jax.typeof(leaf), getattr(leaf, "sharding", None)
        sharding = sharding if isinstance(sharding, jax.sharding.NamedSharding) else None
        return jax.ShapeDtypeStruct(kind.shape, kind.dtype, sharding=sharding, weak_type=kind.weak_type)

    args, kwargs = for_jax((tuple(call.args), dict(call.kwargs)))
    return with_leaves(_with_weights(FunctionCall(call.function, args, kwargs))(args), shape_of)


def with_leaves(call: FunctionCall, change: Callable[[Any], Any]) -> FunctionCall:
    """With new models and containers for its arguments."""
    leaves, structure = libraries.flatten((tuple(call.args), dict(call.kwargs)))
    copied = functools.partial(jaxlib_api.jax().tree.map, change)
    graph, states = libraries.split(list(filter(libraries.is_nnx_object, leaves)))
    objects = iter(libraries.merge(graph, copied(states)))
    copies = [next(objects) if libraries.is_nnx_object(leaf) else copied(leaf) for leaf in leaves]
    return FunctionCall(call.function, *structure.unflatten(copies))


def lower(call: FunctionCall, target: Target | None) -> StagedFunction:
    """With no target, JAX chooses the device."""
    with _lowering(getattr(call.function, "__name__", type(call.function).__name__), target) as platforms:
        rearrange = _with_weights(FunctionCall(call.function, *for_jax((tuple(call.args), dict(call.kwargs)))))
        inner = rearrange(args := for_jax(tuple(call.args)))
        (lowered, kernels, usage), flatten, returned = _lower_in_context(inner, platforms)
        staged = StagedFunction(
            lowered, lambda args: flatten(rearrange(for_jax(tuple(args)))), results_of(lowered, returned)
        )
        return replace(staged, kernels=kernels, mesh_usage=usage).with_arguments(args, flatten(inner))


def staged(source: Any, target: Target | None) -> StagedFunction:
    """For a Traced, Lowered, Compiled or Exported."""
    stage, kernels, usage = _Lowering(libraries.inner_stage(source))
    if is_stage(stage, "Traced"):
        with _lowering(stage.fun_name, target) as platforms:
            stage, kernels, usage = _lowered(stage, platforms)

    def flatten(args: Sequence[Any]) -> Flat:
        return stage_flat(stage, libraries.stage_arguments(source, for_jax(tuple(args))))

    results = results_of(stage, Returned(libraries.returned_part(source)))
    return StagedFunction(stage, flatten, results, kernels=kernels, mesh_usage=usage)


@contextlib.contextmanager
def _lowering(name: str, target: Target | None) -> Iterator[tuple[str, ...] | None]:
    """Gives the platforms to lower for, where JAX cannot tell them."""
    jax = jaxlib_api.jax()
    device = jaxlib_api.device(target.kind) if target and not target.architecture else None
    try:
        with jax.default_device(device) if device else contextlib.nullcontext(), jaxlib_api.whole_stacks():
            yield (target.kind,) if target and target.architecture else None
    except HloError:
        raise
    except Exception as error:
        hint = _CLOSED_OVER if "different trace level" in str(error) else _where(error)
        hint = _CALLS_BACK if "different from the lowering platform" in str(error) else hint
        hint = _IN_TRAINING if type(error).__name__ in ("ModifyScopeVariableError", "InvalidRngError") else hint
        raise TracingError(f"JAX cannot trace {name}: {type(error).__name__}: {error}", hint=hint) from error


def _where(error: BaseException) -> str:
    ours = os.path.dirname(__file__), contextlib.__file__
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(ours) and "-packages" not in frame.filename]
    return f"In {own[-1].name}, line {own[-1].lineno}: {own[-1].line}" if own else ""


def _is_pmap(function: Any) -> bool:
    return jaxlib_api.is_pmap(function) or libraries.is_filter_pmap(function)


def _is_jitted(function: Any) -> bool:
    """Whether it has a lowering of its own."""
    kinds = jaxlib_api.is_jit, _is_pmap, libraries.is_nnx_jit, libraries.is_filter_jit
    return any(is_kind(function) for is_kind in kinds)


def _is_model(function: Any) -> bool:
    return holds_arrays([function]) and not _is_jitted(function)


def _opened(call: FunctionCall) -> FunctionCall:
    """Without the partials and bound methods that hide a jitted function, or an object that it may change."""
    inner = call
    while parts := libraries.partial_parts(inner.function):
        function, (args, kwargs) = parts
        inner = FunctionCall(function, (*args, *inner.args), {**kwargs, **inner.kwargs})
        held = libraries.flatten((args, kwargs))[0]
        if _is_jitted(function) or _is_model(function) or any(map(libraries.is_nnx_object, held)):
            call = inner
    return call


def _with_weights(call: FunctionCall) -> Rearrange:
    """A model's weights become arguments. As constants, XLA would fold them."""
    function, kwargs = call.function, call.kwargs
    linen, owner = sys.modules.get("flax.linen"), getattr(function, "__self__", None)
    if linen and isinstance(function, linen.Module):
        return _with_linen_weights(call, function, "__call__")
    if linen and isinstance(owner, linen.Module) and owner.scope and not hasattr(linen.Module, function.__name__):
        return _with_linen_weights(call, owner, function.__name__)

    def rearrange(args: Sequence[Any]) -> FunctionCall:
        inner = _opened(FunctionCall(function, args, kwargs))
        if not _is_model(model := inner.function):
            return inner
        apply = _named(lambda model, *xs, **named: model(*xs, **named), model)
        return FunctionCall(apply, (model, *inner.args), inner.kwargs)

    return rearrange


def _with_linen_weights(call: FunctionCall, model: Any, method: str) -> Rearrange:
    jax, linen, kwargs = jaxlib_api.jax(), sys.modules["flax.linen"], call.kwargs
    if model.scope is not None:
        model, variables = model.unbind()
    elif call.args and isinstance(call.args[0], Mapping) and "params" in call.args[0]:
        return lambda args: FunctionCall(model.apply, args, kwargs)
    else:
        traced = trace_plain(FunctionCall(model.init, (jax.random.key(0), *call.args), kwargs))[0]
        variables = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), traced.out_info)

    def apply(inputs: Any, keywords: Any, variables: Any, key: Any) -> Any:
        run = functools.partial(model.apply, variables, *inputs, method=method, **keywords)
        try:
            return run()
        except (errors.ModifyScopeVariableError, errors.InvalidRngError):  # batch norm and dropout, in training
            return run(mutable=linen.DenyList("params"), rngs={"params": key})  # every other stream falls back on it

    errors, key = sys.modules["flax.errors"], jax.ShapeDtypeStruct((2,), "uint32")
    return lambda args: FunctionCall(_named(apply, model), (args, kwargs, variables, key))


def _named(function: Callable[..., Any], model: Any) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = getattr(model, "__name__", type(model).__name__)
    return function


def _lower_in_context(
    call: FunctionCall, platforms: tuple[str, ...] | None
) -> tuple[_Lowering, Callable[[FunctionCall], Flat], Returned]:
    """A bare PartitionSpec needs `jax.set_mesh`, which takes no AbstractMesh. So the one at hand is set for it."""
    try:
        return _lower(call, platforms)
    except (RuntimeError, ValueError) as error:
        if not any(words in str(error) for words in _NO_CONTEXT):
            raise
        meshes = [jaxlib_api.context_mesh(), *_meshes_of(call)]
        abstract = [mesh for mesh in meshes if isinstance(mesh, jaxlib_api.jax().sharding.AbstractMesh) and mesh.size]
        if not abstract:
            raise
    with jaxlib_api.as_set_mesh(abstract[0]):
        return _lower(call, platforms)


def devices_named(source: Any) -> int:
    """How many a call is likely to be for, as far as that shows before it is traced."""
    with contextlib.suppress(Exception):  # tracing says what is wrong with the arguments
        if isinstance(source, FunctionCall):
            return max(1, *(int(mesh.size) for mesh in [jaxlib_api.context_mesh(), *_meshes_of(source)]))
    return 1


def _meshes_of(call: FunctionCall) -> list[Any]:
    leaves = jaxlib_api.jax().tree.leaves((tuple(call.args), dict(call.kwargs)))
    return [mesh for leaf in leaves if (mesh := getattr(getattr(leaf, "sharding", None), "mesh", None)) is not None]


def _lower(
    call: FunctionCall, platforms: tuple[str, ...] | None
) -> tuple[_Lowering, Callable[[FunctionCall], Flat], Returned]:
    """Also gives the way from a call like this one to its leaves, and how its result is laid out."""
    function, args, kwargs = call.function, call.args, call.kwargs
    if _is_pmap(function) and not platforms:  # a pmap lowers only for the devices at hand
        own = function.lower(*args, **kwargs)
        lowered = libraries.inner_stage(own)

        def flat(call: FunctionCall) -> Flat:
            return stage_flat(lowered, libraries.stage_arguments(own, call.args), call.kwargs)

        return _Lowering(lowered), flat, Returned(None)
    returned = Returned(libraries.returned_part(function))
    flatten: Callable[[FunctionCall], Flat] = _jitted_flat
    with libraries.models_kept_whole():
        if jaxlib_api.is_jit(function) or libraries.is_nnx_jit(function):
            traced = libraries.inner_stage(function.trace(*args, **kwargs))
        elif libraries.is_filter_jit(function):
            args, kwargs = libraries.inner_arguments(function, args, kwargs)
            traced = libraries.inner_jit(function).trace(*args, **kwargs)
        else:
            traced, flatten, returned = trace_plain(call)
    return _lowered(traced, platforms), flatten, returned


def _lowered(traced: Any, platforms: tuple[str, ...] | None) -> _Lowering:
    usage, kernels = mesh_usage(traced), traced_kernels(traced)
    if usage.abstract is not None:  # such a mesh names no devices, though it may name their kind
        kind = usage.abstract.abstract_device
        traced = jaxlib_api.on_abstract_mesh(traced, usage.abstract)
        platforms = platforms or (kind.platform if kind else jaxlib_api.default_target().kind,)
    try:
        return _Lowering(traced.lower(lowering_platforms=platforms), kernels, usage)
    except ValueError as error:
        if platforms or "only AbstractMesh" not in str(error):  # beside constants that are on real devices
            raise
        return _Lowering(traced.lower(lowering_platforms=(jaxlib_api.default_target().kind,)), kernels, usage)


def _jitted_flat(call: FunctionCall) -> Flat:
    if jaxlib_api.is_jit(call.function):
        return jit_flat(call.function, call.args, call.kwargs)
    inner = libraries.inner_arguments(call.function, call.args, call.kwargs)
    return jit_flat(libraries.inner_jit(call.function), *inner)
