"""Every private name of jax that the project uses. They move between versions, so no other file names one."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import importlib.util
import inspect
import itertools
import math
import operator
import os
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from explorer.base.errors import HloError
from explorer.base.graphs import reachable
from explorer.base.targets import CPU, CUDA, Target
from explorer.system.forking import new_lock

if TYPE_CHECKING:  # it loads ml_dtypes, which takes as long as the worker for protos needs for a large module
    from explorer.base.dtypes import Array

READ_FLAGS = "from jaxlib import xla_client; xla_client.CompileOptions().executable_build_options.debug_options"
"""A program that makes XLA read XLA_FLAGS."""

EntryPoints = tuple[Callable[[int, "Array"], Any], Callable[[list[Any]], list[Any]]]

_MOST_FRAMES = 100
_GPUS_IN_A_HOST = 8
_IN_A_CALLBACK = re.compile(r"error calling callback: Traceback.*+(?:\n .*+)*+\n(.++)")  # its frames are indented
_PARTITIONS = re.compile(r"^(?:module @|HloModule ).*\bnum_partitions ?= ?([0-9]+)", re.MULTILINE)
_USUAL_SETTINGS = {
    "jax_optimization_level": "UNKNOWN",
    "jax_memory_fitting_level": "O2",
    "jax_disable_most_optimizations": False,
}
_cache_lock, _context_lock = new_lock(), new_lock()
_fresh_numbers = itertools.count()
_NOT_INSTALLED = "this needs jax, which is not installed"
_INSTALL = "Install it with: pip install 'hlo-explorer[jax]'"


def _find(module: str, name: str = "") -> Any:
    try:
        jax = importlib.import_module("jax")
    except ImportError:
        raise HloError(_NOT_INSTALLED, hint=_INSTALL) from None
    try:
        return functools.reduce(getattr, filter(None, name.split(".")), importlib.import_module(module))
    except (ImportError, AttributeError):
        cause = f"this needs jax 0.10 to 0.12, but jax {jax.__version__} has no {module}.{name}".rstrip(".")
        raise HloError(cause, hint=_INSTALL) from None


def _of(holder: Any, name: str) -> Any:
    try:
        return operator.attrgetter(name)(holder)
    except AttributeError:
        cause = f"this needs jax 0.10 to 0.12, but in jax {jax().__version__} a {type(holder).__name__} has no {name}"
        raise HloError(cause, hint=_INSTALL) from None


def jax() -> Any:
    return _find("jax")


def is_installed() -> bool:
    """Without the second that importing it takes."""
    return importlib.util.find_spec("jax") is not None


def check_installed(what: str = "this") -> None:
    if not is_installed():
        raise HloError(_NOT_INSTALLED.replace("this", what), hint=_INSTALL)


@contextlib.contextmanager
def _refusals(what: str) -> Iterator[None]:
    """XLA reports a fault in its input as a RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if raised := _IN_A_CALLBACK.search(str(error)):
            raise HloError(f"a callback raised {raised[1]}") from error
        raise HloError(f"{what}: {str(error).strip()}") from None


def _text_of(module: Any) -> str:
    options = _find("jax._src.lib", "xla_client.hlo.HloPrintOptions").short_parsable()
    options.print_large_constants = options.print_metadata = options.print_backend_config = True
    return str(module.to_string(options))


def _hlo() -> Any:
    """jaxlib's HLO, without importing jax."""
    try:
        return importlib.import_module("jaxlib.xla_client").hlo
    except (ImportError, AttributeError):
        return _find("jax._src.lib", "xla_client.hlo")


def jaxlib_version() -> str:
    return str(importlib.import_module("jaxlib.version").__version__)


def parse_proto(proto: bytes) -> Any:
    """Of an HloModuleProto. A damaged one can abort the process."""
    try:
        return _hlo().HloModule.from_serialized_hlo_module_proto(proto)
    except (RuntimeError, ValueError, IndexError) as error:
        raise HloError(str(error).strip()) from None


def serialised(module: Any) -> bytes:
    return bytes(module.as_serialized_hlo_module_proto())


def text_as_dumped(module: Any, with_constants: bool) -> str:
    options = _hlo().HloPrintOptions()
    options.print_large_constants = with_constants
    options.print_program_shape = False  # it repeats the parameters, and takes time to parse
    return str(module.to_string(options))


@functools.cache
def element_type_name(number: int) -> str:
    """Of one of XLA's PrimitiveTypes."""
    names = {each.value: name.lower() for name, each in _hlo().PrimitiveType.__members__.items()}
    return str(({26: "s2", 27: "u2", 30: "s1", 31: "u1"} | names).get(number, f"type{number}"))  # it lacks those


def stablehlo_to_hlo(stablehlo: str | bytes) -> str:
    """HLO text, with metadata and all constants, for StableHLO text or bytecode of static shapes."""
    convert = _find("jax._src.lib", "_jax.mlir.mlir_module_to_xla_computation")
    with _refusals("XLA cannot convert this StableHLO"):
        return _text_of(convert(stablehlo, use_tuple_args=False, return_tuple=False).get_hlo_module())


def compiled_to_hlo(compiled: Any) -> str:
    """The optimised HLO of a `jax.stages.Compiled`, with all constants."""
    return _text_of(compiled.runtime_executable().hlo_modules()[0])


def parameter_shardings(stage: Any) -> list[str]:
    """Those of a Compiled for several devices, as HLO writes them. Newer XLA leaves them out of its text."""
    if not isinstance(stage, jax().stages.Compiled):
        return []
    as_in_hlo = _find("jax._src.lib", "xla_client.HloSharding.from_proto")
    return [str(as_in_hlo(each)) for each in stage.runtime_executable().get_parameter_shardings() or ()]


def meshes_of(stage: Any) -> list[dict[str, int]]:
    """Those that a Lowered, Compiled or Exported knows of. GSPMD's HLO names none, and XLA's last HLO rarely does."""
    if is_lowered(stage):
        given = _of(stage, "_lowering.compile_args")
        shardings = [*given["in_shardings"], *given["out_shardings"], *(given.get("intermediate_shardings") or ())]
        meshes = [given.get("context_mesh")]
    elif isinstance(stage, jax().stages.Compiled):
        shardings, meshes = jax().tree.leaves([stage.input_shardings, stage.output_shardings]), []
    else:
        shardings, meshes = (
            [*getattr(stage, "_in_named_shardings", ()), *getattr(stage, "_out_named_shardings", ())],
            [],
        )
    return sizes_of_meshes([*(getattr(each, "mesh", None) for each in shardings), *meshes])


def sizes_of_meshes(meshes: Iterable[Any]) -> list[dict[str, int]]:
    """Each once. Any may be None, or empty."""
    found = (mesh for mesh in {id(mesh): mesh for mesh in meshes}.values() if mesh is not None and mesh.size > 1)
    shapes = dict.fromkeys(tuple((str(name), int(size)) for name, size in mesh.shape.items()) for mesh in found)
    return list(map(dict, shapes))


def device_ids(stage: Any) -> list[int]:
    """In the order of XLA's partitions. An Exported has none, nor has what was lowered for an AbstractMesh."""
    if isinstance(stage, jax().stages.Compiled):
        shardings = jax().tree.leaves([stage.input_shardings, stage.output_shardings])
        return [device.id for each in shardings[:1] for device in devices_in_order(each)]
    return [device.id for device in _of(stage, "_lowering._device_list") or ()] if is_lowered(stage) else []


def hoisted_constants(stage: Any) -> list[Any]:
    """The arrays that a Lowered or Compiled closed over. Newer jax passes them as the module's first arguments."""
    holder = getattr(stage, "_lowering", None) or _of(stage, "_params")
    return list(getattr(holder, "const_args", ()))


def callbacks_of(stage: Any) -> list[Callable[..., Any]]:
    """The Python that the custom calls of a Lowered or Compiled name by its index. Each gives a tuple of arrays."""
    if is_lowered(stage):
        return list(_of(stage, "_lowering.compile_args").get("host_callbacks", ()))
    unloaded = getattr(getattr(stage, "_executable", None), "_unloaded_executable", None)
    return list(getattr(unloaded, "host_callbacks", ()))


def parse_hlo(text: str) -> Any:
    parse = _find("jax._src.lib", "xla_client.hlo.hlo_module_from_text")
    with _refusals("XLA cannot parse this module"):
        return parse(text)


def hlo_to_stablehlo(module: Any) -> Any:
    with _refusals("XLA cannot compile this module"):
        return _find("jax._src.lib", "_jax.mlir.hlo_to_stablehlo")(module.as_serialized_hlo_module_proto())


def device(platform: str | None) -> Any:
    try:
        return jax().devices(platform)[0]
    except (RuntimeError, AssertionError) as error:  # it asserts where JAX_PLATFORMS names only what is not there
        hint = 'Without a GPU, target="cuda:sm_90" compiles for one.' if platform == CUDA.kind else ""
        cause = f"JAX has no device for {platform}" if platform else "JAX cannot start"
        raise HloError(f"{cause}: {error}".removesuffix(": "), hint=hint) from None


def default_target() -> Target:
    """The platform on which JAX puts what names no device. This starts JAX's devices."""
    chosen = jax().config.jax_default_device
    return _platform_of((device(chosen) if chosen is None or isinstance(chosen, str) else chosen).client)


def has_started() -> bool:
    """Whether JAX has opened its devices in this process."""
    return "jax" in sys.modules and bool(_find("jax._src.xla_bridge", "backends_are_initialized")())


def may_use_cuda() -> bool:
    """Whether the user's settings let it."""
    named = jax().config.jax_platforms if "jax" in sys.modules else os.environ.get("JAX_PLATFORMS")
    return not named or not {"cuda", "gpu"}.isdisjoint(name.strip() for name in named.split(","))


def nvidia_gpus() -> list[Target]:
    """The architecture of each that JAX has."""
    try:
        return list(map(architecture_of, device(CUDA.kind).client.devices()))
    except HloError:
        return []


def architecture_of(device: Any) -> Target:
    """As a dump is labelled: cuda:sm_89 for an L4, rocm:gfx942, tpu."""
    platform = _platform_of(device.client)
    if platform == CUDA:
        return Target(CUDA.kind, "sm_" + re.sub(r"\D", "", device.compute_capability))
    return Target(platform.kind, device.compute_capability) if platform.on_gpu else platform


def back_end_of(executable: Any) -> str:
    """As a dump's file names have it: cpu, sm_8.0_gpu."""
    target = architecture_of(executable.local_devices()[0])
    if target.capability:
        return "sm_{}.{}_gpu".format(*divmod(target.capability, 10))
    return f"{target.architecture}_gpu" if target.on_gpu else target.kind


def _platform_of(client: Any) -> Target:
    """JAX calls both NVIDIA's and AMD's "gpu"."""
    if client.platform != "gpu":
        return Target(str(client.platform))
    return Target("rocm") if "rocm" in client.platform_version.lower() else CUDA


def partitions_of(text: str) -> int:
    """The number of devices that the head of this HLO or StableHLO names."""
    found = _PARTITIONS.search(text)
    return int(found[1]) if found else 1


def _partitioning(program: str | bytes, settings: Mapping[str, Any], partitions: int) -> Any:
    """Options to partition it as JAX would: XLA chooses only the shardings that it leaves open."""
    options = _find("jax._src.lib", "xla_client.CompileOptions")()
    options.env_option_overrides = list(settings.items())
    building = options.executable_build_options
    if partitions == 1:
        if isinstance(program, str):  # its shardings are over one device, and have to go all the same
            building.use_spmd_partitioning, building.use_shardy_partitioner = True, "mhlo.sharding" not in program
            building.allow_spmd_sharding_propagation_to_parameters = [True]
            building.allow_spmd_sharding_propagation_to_output = [True]
        return options
    with parsed_stablehlo(program) as module:
        main = mlir().SymbolTable(module.operation)["main"]

        def are_open(name: str, count: int) -> list[bool]:
            given = main.attributes[name] if name in main.attributes else [()] * count
            return ["mhlo.sharding" not in each and "sdy.sharding" not in each for each in given]

        building.allow_spmd_sharding_propagation_to_parameters = are_open("arg_attrs", len(main.type.inputs))
        building.allow_spmd_sharding_propagation_to_output = are_open("res_attrs", len(main.type.results))
        text = program if isinstance(program, str) else module.operation.get_asm(large_elements_limit=0)
    options.num_partitions, building.use_spmd_partitioning = partitions, True
    building.use_shardy_partitioner = "sdy." in text or "mhlo.sharding" not in text
    return options


def compile_stablehlo(platform: str, program: str | bytes, settings: Mapping[str, Any], partitions: int = 1) -> Any:
    client = device(platform).client
    if len(devices := client.devices()[:partitions]) < partitions:
        hint = 'target="cpu" and a named GPU, such as target="cuda:sm_90", compile for any number.'
        raise HloError(
            f"this is sharded over {partitions} devices, but JAX has {len(devices)} for {platform}", hint=hint
        )
    with _refusals("XLA cannot compile this module"):
        return client.compile_and_load(program, devices, _partitioning(program, settings, partitions))


def compile_for_absent_cpus(program: str | bytes, settings: Mapping[str, Any], partitions: int) -> None:
    """One device stands for them all, which only a run would notice."""
    cpu, options = device(CPU.kind), _partitioning(program, settings, partitions)
    on_one = importlib.import_module("numpy").full((1, partitions), cpu.id)
    options.device_assignment = _find("jax._src.lib", "xla_client.DeviceAssignment").create(on_one)
    with _refusals("XLA cannot compile this module"):
        cpu.client.compile_and_load(program, [cpu] * partitions, options)


def compile_for_absent_gpu(
    program: str | bytes, target_config: str, settings: Mapping[str, Any], partitions: int
) -> None:
    describe = _find("jax.experimental.topologies", "get_topology_desc")
    options = _partitioning(program, settings, partitions)
    if toolkit := _find("jax._src.lib", "cuda_path"):
        options.executable_build_options.debug_options.xla_gpu_cuda_data_dir = toolkit
    in_a_host = math.gcd(partitions, _GPUS_IN_A_HOST) if partitions > _GPUS_IN_A_HOST else partitions
    with _refusals("XLA cannot compile this module"), parsed_stablehlo(program) as module:
        topology = f"{partitions // in_a_host}x1x{in_a_host}"
        gpus = describe(platform="cuda", target_config=target_config, topology=topology).devices
        gpus[0].client.compile(module, _find("jax._src.lib", "xla_client.DeviceList")(tuple(gpus)), options)


def compile_lowered(lowered: Any, settings: Mapping[str, Any]) -> Any:
    """Past the persistent cache: a hit would dump nothing, and a miss would leave an entry behind.

    JAX's setting cannot do that, since it is read once for the whole process. Other threads keep their cache.
    """
    cache, thread = _find("jax._src.compilation_cache"), threading.get_ident()
    with _cache_lock, _refusals("XLA cannot compile this function"):
        is_used = _find("jax._src.compilation_cache", "is_cache_used")
        cache.is_cache_used = lambda backend: threading.get_ident() != thread and is_used(backend)
        try:
            return lowered.compile(dict(settings))
        finally:
            cache.is_cache_used = is_used


def whole_stacks() -> Any:
    """While it lasts, this thread's locations keep enough frames to reach through a library to its user."""
    return _find("jax._src.config", "traceback_in_locations_limit")(_MOST_FRAMES)


def static_arguments(jitted: Any) -> tuple[Sequence[int], Sequence[str]]:
    return _of(jitted, "_jit_info.static_argnums"), _of(jitted, "_jit_info.static_argnames")


def is_pmap(function: Any) -> bool:
    """Its `lower` does not tell, since `functools.wraps` copies that to whatever is wrapped around it."""
    return getattr(function, "__globals__", {}).get("__name__") == "jax._src.pmap" and hasattr(function, "lower")


def options_of(lowered: Any) -> dict[str, bool | int | float | str]:
    """Those of XLA's that `jax.jit` was given."""
    return {name: value for name, value in _of(lowered, "_lowering._compiler_options_kvs") if name.startswith("xla_")}


def is_ordinary(lowered: Any) -> bool:
    """Whether its text and `options_of` say all: it is for the CPU, has no effects, and JAX's settings are as usual."""
    given, config = _of(lowered, "_lowering.compile_args"), jax().config.values
    if target_of(lowered) != CPU:
        return False
    if any(given.get(name) for name in ("host_callbacks", "ordered_effects", "unordered_effects", "mut", "tuple_args")):
        return False
    is_usual = all(config.get(name, usual) == usual for name, usual in _USUAL_SETTINGS.items())
    return is_usual and len(options_of(lowered)) == len(_of(lowered, "_lowering._compiler_options_kvs"))


def start_lapack() -> None:
    """JAX does this as it lowers. Without it, a call to LAPACK jumps to address 0."""
    _find("jaxlib.cpu._lapack", "initialize")()


def kept_arguments(stage: Any) -> list[int]:
    """Which leaves of the arguments of a Lowered, Compiled or Exported its module has parameters for."""
    if isinstance(stage, jax().export.Exported):
        return list(stage.module_kept_var_idx)
    if isinstance(stage, jax().stages.Lowered):
        kept = _of(stage, "_lowering.compile_args")["kept_var_idx"]
    else:
        kept = _of(stage, "_executable._kept_var_idx")
    hoisted = len(hoisted_constants(stage))
    return sorted(k - hoisted for k in kept if k >= hoisted)


def target_of(stage: Any) -> Target:
    """Of the devices that a Lowered or Compiled is for."""
    if is_lowered(stage):
        return _platform_of(_of(stage, "_lowering.compile_args")["backend"])
    return _platform_of(stage.runtime_executable().local_devices()[0].client)


def platforms_of(lowered: Any) -> tuple[str, ...]:
    """Those that JAX chose its ops for, which `lowering_platforms` can set apart from the devices."""
    return tuple(_of(lowered, "_lowering._platforms") or ())


def is_lowered(value: object) -> bool:
    return isinstance(value, jax().stages.Lowered)


def has_devices(lowered: Any) -> bool:
    """One for an AbstractMesh has none."""
    return _of(lowered, "_lowering._device_list") is not None


def is_jit(function: object) -> bool:
    return type(function).__module__.startswith("jax") and isinstance(function, jax().stages.Wrapped)


def equations_of(traced: Any) -> Iterator[Any]:
    """Those of its jaxpr, and of all within that."""

    def inner(jaxpr: Any) -> Iterator[Any]:
        for equation in jaxpr.eqns:
            for value in equation.params.values():
                yield from (each for each in (value if isinstance(value, tuple) else (value,)) if hasattr(each, "eqns"))

    return (equation for jaxpr in reachable([traced.jaxpr], inner) for equation in jaxpr.eqns)


def placements_of(traced: Any) -> list[Any]:
    """The context's mesh, and the shardings of a Traced's arguments, results and constants. Some are unspecified."""
    given = _of(traced, "_params")
    arrays = [*_of(traced, "_meta_tys_flat"), *traced.jaxpr.consts, *traced.jaxpr.out_avals]
    own = (getattr(array, "sharding", None) for array in arrays)
    return [given["ctx_mesh"], *given["in_shardings"], *given["out_shardings"], *own]


def on_abstract_mesh(traced: Any, mesh: Any) -> Any:
    """A Traced for all the devices of its mesh. JAX counts only those of the arguments and results, and refuses an
    argument that is on a real device.
    """

    def unplaced(array: Any) -> Any:
        is_placed = array.sharding is not None and _of(array.sharding, "_is_concrete")
        return array.replace(sharding=None, format=None, committed=False) if is_placed else array

    changed = copy.copy(traced)
    changed._meta_tys_flat, changed._lojax = list(map(unplaced, _of(traced, "_meta_tys_flat"))), None
    if traced._params["ctx_mesh"].empty:
        changed._params = {**traced._params, "ctx_mesh": mesh}
    return changed


def without_devices(lowered: Any, stablehlo: str) -> Any:
    """A Lowered with this text in place of its own, as if it had been lowered for an AbstractMesh."""
    changed = copy.copy(lowered)
    changed._lowering = copy.copy(_of(lowered, "_lowering"))
    with parsed_stablehlo(stablehlo) as module:
        changed._lowering._hlo, changed._lowering._device_list = module, None
    return changed


def with_donations(lowered: Any, aliases: Mapping[int, int], donors: Collection[int]) -> Any:
    """A Lowered whose module's parameters give their buffers to these results. XLA pairs the other donors itself."""
    changed, ir, hoisted = copy.copy(lowered), mlir(), len(hoisted_constants(lowered))
    changed._lowering = copy.copy(_of(lowered, "_lowering"))
    with parsed_stablehlo(lowered.as_text(debug_info=True)) as module:
        main = ir.SymbolTable(module.operation)["main"]
        given = main.attributes["arg_attrs"] if "arg_attrs" in main.attributes else [()] * len(main.type.inputs)
        marked = []
        for number, attributes in enumerate(given, -hoisted):
            own = {x.name: x.attr for x in attributes if x.name not in ("tf.aliasing_output", "jax.buffer_donor")}
            if number in aliases:
                own["tf.aliasing_output"] = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), aliases[number])
            elif number in donors:
                own["jax.buffer_donor"] = ir.BoolAttr.get(True)
            marked.append(ir.DictAttr.get(own))
        main.attributes["arg_attrs"] = ir.ArrayAttr.get(marked)
        changed._lowering._hlo, changed._lowering._executable = module, None
    return changed


def context_mesh() -> Any:
    """That of `jax.set_mesh`, `use_abstract_mesh` or `with mesh`, which is empty if there is none."""
    abstract = jax().sharding.get_abstract_mesh()
    return _find("jax._src.mesh", "thread_resources").env.physical_mesh if abstract.empty else abstract


@contextlib.contextmanager
def tracing_afresh(mesh: Any) -> Iterator[None]:
    """With this AbstractMesh in place of the context's, and apart from all that JAX has in its caches or will have."""
    patterns = _find("jax._src.config", "hlo_source_file_canonicalization_regex")  # it is in the key of each cache
    never_matching = "|".join(filter(None, [patterns.value, f"(?!){next(_fresh_numbers)}"]))
    with jax().set_mesh(None), patterns(never_matching), jax().sharding.use_abstract_mesh(mesh.abstract_mesh):
        yield


@contextlib.contextmanager
def as_set_mesh(mesh: Any) -> Iterator[None]:
    """What `jax.set_mesh` is for real devices. `use_abstract_mesh` alone is ignored by a jit if its axes are Auto."""
    pjit, thread = _find("jax._src.pjit"), threading.get_ident()
    with _context_lock, jax().sharding.use_abstract_mesh(mesh):
        own = _find("jax._src.pjit", "get_ctx_mesh")

        def of_context(*args: Any) -> Any:
            return mesh if (found := own(*args)).empty and threading.get_ident() == thread else found

        pjit.get_ctx_mesh = of_context
        try:
            yield
        finally:
            pjit.get_ctx_mesh = own


def entry_points(compiled: Any) -> EntryPoints:
    """For a Compiled: how to place the k-th of its module's arguments, and how to run it on such buffers."""
    constants, shardings = hoisted_constants(compiled), _of(compiled, "_executable._in_shardings")
    run, device_put = _of(compiled, "_executable.unsafe_call"), jax().device_put
    kept = sorted(_of(run, "kept_var_idx"))
    placed = functools.cache(lambda: [device_put(key_data(x), sharding) for x, sharding in zip(constants, shardings)])

    def put(number: int, array: Array) -> Any:
        with _find("jax", "enable_x64")(True):
            return device_put(array, shardings[len(constants) + number]).block_until_ready()

    def call(buffers: list[Any]) -> list[Any]:
        given = dict(zip(kept, [*placed(), *buffers]))  # it takes the unused arguments too, and drops them
        with _refusals("XLA cannot run this function"):
            return [result.block_until_ready() for result in run(*map(given.get, range(max(kept, default=-1) + 1)))]

    return put, call


def bytes_of(executable: Any) -> tuple[int, int, int]:
    """What a run takes on each device: for its arguments, its temporaries and its results."""
    sizes = executable.get_compiled_memory_stats()
    return sizes.argument_size_in_bytes, sizes.temp_size_in_bytes, sizes.output_size_in_bytes


def key_data(value: Any) -> Any:
    """A random key's bits, which are what XLA sees. Anything else is left as it is."""
    is_key = isinstance(value, jax().Array) and jax().dtypes.issubdtype(value.dtype, jax().dtypes.prng_key)
    return jax().random.key_data(value) if is_key else value


def plain_array(value: Any) -> Any:
    """As `key_data`, and what a mutable reference holds now."""
    return key_data(value[...] if isinstance(value, jax().Ref) else value)


def _profiler_session() -> Any:
    """None if the user's own profiler is running. It records no HLO, which would hold the data of constants."""
    state = _find("jax._src.profiler", "_profile_state")
    with _refusals("JAX cannot start"):
        jax().devices()  # a session misses the plugins that load after it starts
    options = _find("jax.profiler", "ProfileOptions")()
    options.python_tracer_level, options.enable_hlo_proto = 0, False
    if not (getattr(state, "session", None) or getattr(state, "profile_session", None)):
        with contextlib.suppress(RuntimeError):  # one that was started from outside, through the profiler's server
            return _find("jax._src.lib", "_profiler.ProfilerSession")(options)
    return None


@contextlib.contextmanager
def profiling() -> Iterator[list[bytes] | None]:
    """A list that holds the serialised XSpace afterwards, or None if the user's own profiler is running."""
    session = None if WatchProfile.running else _profiler_session()
    profiles: list[bytes] = []
    try:
        yield profiles if session else None
    finally:
        if session:
            profiles.append(session.stop())


def profile_data(xspace: bytes) -> Any:
    return _find("jax.profiler", "ProfileData").from_serialized_xspace(xspace)


def execute(executable: Any, buffers: Sequence[Any]) -> list[Any]:
    """The results, once they are ready."""
    with _refusals("XLA cannot run this module"):
        return [result.block_until_ready() for result in executable.execute(buffers)]


def text_entry_points(executable: Any, has_layouts: bool) -> EntryPoints:
    """As `entry_points`, for what was compiled from text. XLA reads an argument in its parameter's layout, whichever
    the buffer has, but cannot tell the layouts of a module with tokens.
    """
    devices, formats = executable.local_devices(), _find("jax.experimental.layout")
    over_devices = functools.partial(_find("jax._src.sharding_impls", "GSPMDSharding"), devices)

    def put(number: int, array: Array) -> Any:
        with _refusals("XLA cannot run this module"), _find("jax", "enable_x64")(True):
            place = over_devices(executable.get_parameter_shardings()[number]) if len(devices) > 1 else devices[0]
            try:
                buffer = jax().device_put(array, place)
            except ValueError:
                raise HloError(f"parameter {number} is not split evenly, and JAX cannot place such an array") from None
            if has_layouts:
                layout = formats.Layout.from_pjrt_layout(executable.get_parameter_layouts()[number])
                buffer = jax().device_put(buffer, formats.Format(layout, buffer.sharding))
            return buffer.block_until_ready()

    if len(devices) == 1:
        return put, functools.partial(execute, executable)
    given = [(over_devices(each), each.tile_assignment_dimensions) for each in executable.get_output_shardings()]

    def whole(shards: list[Any], sharding: Any, tiles: Sequence[int]) -> Any:
        shape = tuple(map(operator.mul, shards[0].shape, tiles)) if tiles else shards[0].shape
        return jax().make_array_from_single_device_arrays(shape, sharding, shards).block_until_ready()

    def call(buffers: list[Any]) -> list[Any]:
        with _refusals("XLA cannot run this module"), _find("jax", "enable_x64")(True):
            results = executable.execute_sharded(buffers).disassemble_into_single_device_arrays()
            return [whole(shards, *how) for shards, how in zip(results, given)]

    return put, call


def mlir() -> Any:
    """MLIR's `ir` bindings."""
    return _find("jaxlib.mlir.ir")


def stablehlo_dialect() -> Any:
    return _find("jax._src.lib.mlir.dialects", "hlo")


@contextlib.contextmanager
def parsed_stablehlo(text: str | bytes) -> Iterator[Any]:
    """The MLIR module, which lives as long as the block."""
    with _find("jax._src.interpreters.mlir", "make_ir_context")():
        try:
            module = mlir().Module.parse(text)
        except mlir().MLIRError as error:
            raise HloError(f"MLIR cannot parse this StableHLO: {str(error).strip()}") from None
        yield module


_KERNEL_DIALECTS = {  # the module of each, and the pass that reads its versioned form
    "Triton": ("jaxlib.triton.dialect", ""),
    "Mosaic GPU": ("jaxlib.mosaic.python.mosaic_gpu", "mosaic_gpu-serde"),
    "Mosaic TPU": ("jaxlib.mosaic.python.tpu", "mosaic-serde"),
}


def kernel_as_text(backend: str, bytecode: bytes, locations: bytes) -> tuple[str, str]:
    """A Pallas kernel's MLIR without its locations, and with them."""
    dialect, reader = _KERNEL_DIALECTS[backend]
    try:
        register = importlib.import_module(dialect).register_dialect
    except ImportError:
        raise HloError(f"jaxlib {jax().__version__} has no {backend} dialect") from None
    with mlir().Context() as context:  # JAX shares its own contexts between lowerings
        context.append_dialect_registry(_find("jax._src.interpreters.mlir", "upstream_dialects"))
        register(context)
        context.load_all_available_dialects()
        context.allow_unregistered_dialects = True
        try:
            module = mlir().Module.parse(bytecode)
            if locations:
                _restore_locations(module, _listed_locations(mlir().Module.parse(locations)))
            if reader:
                pipeline = f"builtin.module({reader}{{serialize=false}})"
                _find("jaxlib.mlir.passmanager", "PassManager").parse(pipeline).run(module.operation)
        except (mlir().MLIRError, ValueError) as error:
            said = str(error).strip().splitlines()[-1][:200]
            raise HloError(f"jaxlib {jax().__version__} refuses it, and another may have written it ({said})") from None
        return module.operation.get_asm(), module.operation.get_asm(enable_debug_info=True)


def _listed_locations(holder: Any) -> list[Any]:
    """The bindings cannot take a location out of an array, so each is put on an op and parsed again."""
    aliases, _, listed = holder.operation.get_asm(enable_debug_info=True).partition("tpu.locs = [")
    ops = [f'"x.x"() : () -> () loc({alias})' for alias in re.findall(r"#loc[0-9]*", listed.partition("]")[0])]
    return [op.location for op in mlir().Module.parse("\n".join([aliases.rpartition("\n")[0], *ops])).body]


def _restore_locations(module: Any, locations: Sequence[Any]) -> None:
    """The list has each op's, followed by those of the arguments of its blocks."""
    owners: list[Any] = []

    def visit(op: Any) -> Any:
        owners.extend([op, *(None for region in op.regions for block in region for _ in block.arguments)])
        return mlir().WalkResult.ADVANCE

    module.operation.walk(visit, mlir().WalkOrder.PRE_ORDER)
    for op, location in zip(owners, locations) if len(owners) == len(locations) else ():
        if op is not None:
            op.location = location


# What a watch looks at

_WATCHED_STEPS = (
    ("jax._src.pjit", "", "_infer_params"),  # a call is traced
    ("jax._src.pjit", "", "_resolve_and_lower"),
    ("jax._src.stages", "Traced", "lower"),  # ahead of time
    ("jax._src.interpreters.pxla", "MeshComputation", "compile"),
    ("jax._src.compiler", "", "compile_or_get_cached"),
    ("jax._src.compiler", "", "backend_compile_and_load"),
    ("jax._src.lib", "_profiler", "ProfilerSession"),
)
_ASK_FOR_A_DUMP = ("hlo_as_text", "hlo_as_proto", "hlo_as_dot", "hlo_as_html", "hlo_as_url", "hlo_pass_re")
_CHOICES_OF_JIT = ("in_shardings", "out_shardings", "in_layouts", "out_layouts", "keep_unused")
_PATIENCE_MS = 10_000


class JitCall(NamedTuple):
    """As the user made it."""

    name: str
    function: Any
    origin: str  # such as "step at /home/train.py:4"
    parameters: inspect.Signature | None
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    static_numbers: Sequence[int]
    static_names: Sequence[str]
    is_pmap: bool = False


class JitLowering(NamedTuple):
    name: str
    jaxpr: Any
    arrays: list[tuple[Any, Any]]  # the type of each, and its sharding if it is committed
    donated: Sequence[bool]
    mesh: Any
    choices: Mapping[str, object]  # those of jit's keywords that were given


class CompiledSoFar(NamedTuple):
    functions: Mapping[int, Callable[[], object]]  # weak references to those that were traced, by their ids
    arguments: Mapping[str, list[list[tuple[str, Any]]]]  # by origin: the names and types of each compilation's


def watched_steps() -> list[tuple[Any, str]]:
    """The holder and the name of each function."""
    for module, holder, name in _WATCHED_STEPS:
        _find(module, f"{holder}.{name}".lstrip("."))
    return [(_find(module, holder), name) for module, holder, name in _WATCHED_STEPS]


@functools.cache
def hide_frames_of(file: str) -> None:
    """From tracebacks, and from the locations of ops, as JAX's own are."""
    _find("jax._src.traceback_util", "register_exclusion")(file)
    _find("jax._src.source_info_util", "register_exclusion")(file)


def jaxpr_of_call(traced: Any) -> Any:
    return traced[0].params["jaxpr"]


def jit_call(function: Any, info: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> JitCall:
    name_of = _find("jax._src.util", "fun_name")
    mapped: Any = getattr(function, "__dict__", {}).get("__wrapped__")
    if getattr(mapped, "__globals__", {}).get("__name__") != "jax._src.pmap":
        described = info.fun_sourceinfo, info.fun_signature
        return JitCall(name_of(function), function, *described, args, kwargs, info.static_argnums, info.static_argnames)
    held = inspect.getclosurevars(mapped).nonlocals  # pmap jits a function of its own, with flat arguments
    function, numbers, fixed = held["fun"], held.get("dyn_argnums"), held.get("fixed_args", ())
    if hasattr(function, "call_wrapped"):  # before jax 0.12
        numbers, fixed = next((bound for _, bound in function.transforms), (None, ()))
        function = function.f
    dynamic, kwargs = jax().tree.unflatten(held["in_tree"], args)
    static = [] if numbers is None else [n for n in range(len(dynamic) + len(fixed)) if n not in numbers]
    args = list(dynamic)
    for number, value in zip(static, fixed):
        args.insert(number, value.val)
    helpers = _find("jax._src.api_util")
    described = helpers.fun_sourceinfo(function), helpers.fun_signature(function)
    return JitCall(name_of(function), function, *described, args, kwargs, static, (), is_pmap=True)


def bodies_of_primitive(function: Any) -> tuple[list[Any], Mapping[str, object]]:
    """For an op that is run by itself, such as a scan: its jaxprs, and all its parameters."""
    if not getattr(function, "_apply_primitive", False):
        return [], {}
    parameters = inspect.getclosurevars(function).nonlocals["params"]
    values = (part for value in parameters.values() for part in (value if isinstance(value, tuple) else [value]))
    return [value for value in values if hasattr(value, "eqns")], parameters


def origin_of(jaxpr: Any) -> str:
    return str(jaxpr.debug_info.func_src_info)


def argument_names(jaxpr: Any) -> list[str]:
    return list(jaxpr.debug_info.arg_names or ())


def pytree_node(value: object) -> tuple[list[tuple[str, Any]], object] | None:
    """Its children, by keys such as "['w']", and what else it holds. None for a leaf."""
    if (node := jax().tree_util.default_registry.flatten_one_level_with_keys(value)) is None:
        return None
    if isinstance(value, tuple) and node[1] is type(value) and (fields := getattr(value, "_fields", None)):
        return [(f".{name}", child) for name, child in zip(fields, value)], node[1]  # jaxlib 0.10 repeats the first
    return [(str(key).replace("<flat index ", "").replace(">]", "]"), child) for key, child in node[0]], node[1]


def jit_lowering(arguments: Iterable[Any], given: Mapping[str, Any]) -> JitLowering:
    arrays = [(each.aval, each.sharding if each.committed else None) for each in arguments]
    unspecified = _find("jax._src.sharding_impls", "UNSPECIFIED")
    choices = {}
    for name in _CHOICES_OF_JIT:
        values = given[name] if isinstance(given[name], tuple) else [given[name]]
        if chosen := frozenset(each for each in values if each is not unspecified and each):  # however many arrays
            choices[name] = given[name] if isinstance(given[name], bool) else chosen
    return JitLowering(given["name"], given["jaxpr"], arrays, given["donated_invars"], given["ctx_mesh"], choices)


def ahead_of_time(traced: Any, lowered: Any) -> tuple[Any, JitLowering]:
    """What is compiled for a Lowered, and what that was lowered for."""
    return lowered._lowering, jit_lowering(traced._meta_tys_flat, traced._params)


def transformations_in(frames: Iterable[FrameType]) -> list[str]:
    """The rules, as of grad and vmap, that are at work on a jitted function."""
    names = (frame.f_code.co_name for frame in frames if frame.f_globals.get("__name__") == "jax._src.pjit")
    return [name for name in names if name.startswith("_pjit_") and not name.startswith("_pjit_call_impl")]


def keeps_arguments(transformations: Sequence[str]) -> bool:
    """Whether they give a forward pass, and no backward one."""
    return bool(transformations) and set(transformations) <= {"_pjit_linearize", "_pjit_batcher"}


def tracing_settings() -> dict[str, object]:
    """Those that JAX keeps its compilations apart by, as this thread has them."""
    config = _find("jax._src.config")
    return dict(zip(config.trace_context_names(), config.trace_context()))


def cache_era() -> int:
    """Another number after each `jax.clear_caches()`."""
    return _counter_in_a_cache()()


@functools.cache
def _counter_in_a_cache() -> Callable[[], int]:
    eras = itertools.count()
    cached: Callable[[], int] = _find("jax._src.util", "cache")(trace_context_in_key=False)(lambda: next(eras))
    return cached


def weak_arguments(stage: Any) -> dict[int, str]:
    """Of the arrays that a Lowered or Compiled takes, the names of the weakly typed ones, by their positions."""
    described = _of(stage, "_lowering.compile_args")["all_args_info"] if is_lowered(stage) else None
    if not (described := described or _of(stage, "_executable._all_args_info")):
        return {}
    names = described.debug_info.safe_arg_names(len(described.in_avals))
    arrays = list(zip(names, described.in_avals))[len(hoisted_constants(stage)) :]
    return {k: name for k, (name, aval) in enumerate(arrays) if getattr(aval, "weak_type", False)}


def devices_in_order(sharding: Any) -> Sequence[Any]:
    is_abstract = isinstance(getattr(sharding, "mesh", None), jax().sharding.AbstractMesh)
    return () if is_abstract else tuple(sharding._device_assignment)


def compiled_so_far() -> CompiledSoFar:
    """From the keys of JAX's caches. What `explore` compiled is not the user's doing."""
    pjit, pxla = _find("jax._src.pjit"), _find("jax._src.interpreters.pxla")
    names = {key[2][0] for key in pxla._cached_compilation.cache_keys() if "xla_dump_to" not in dict(key[2][-2])}
    arguments: dict[str, list[list[tuple[str, Any]]]] = {}
    for reference, settings, given, keywords in pjit._pjit_lower.cache_keys():
        if (jaxpr := reference()) is None or f"jit({given[6]})" not in names:
            continue
        can_ask = settings == tuple(tracing_settings().values())  # under others, asking would lower it again
        with contextlib.suppress(Exception):  # a lowering that failed has a key too, and fails again
            if not can_ask or pjit._pjit_lower(jaxpr, *given, **keywords)._executable is not None:
                arguments.setdefault(origin_of(jaxpr), []).append(list(zip(argument_names(jaxpr), jaxpr.in_avals)))
    return CompiledSoFar({id(key[0]()): key[0] for key in pjit._infer_params_cached.cache_keys()}, arguments)


def module_and_options(args: Sequence[Any]) -> tuple[str, Any]:
    """The module's name and XLA's options, among the arguments of a compilation."""
    kind = _find("jax._src.lib", "xla_client.CompileOptions")
    name = mlir().StringAttr(args[1].operation.attributes["sym_name"]).value
    return name, next(each for each in args if isinstance(each, kind))


def settings_in(options: Any) -> dict[str, object]:
    is_guided = bool(options.executable_build_options.fdo_profile)
    return dict(options.env_option_overrides) | ({"fdo_profile": True} if is_guided else {})


def with_settings(options: Any, settings: Mapping[str, object]) -> Any:
    changed = copy.deepcopy(options)
    changed.env_option_overrides = list({**dict(options.env_option_overrides), **settings}.items())
    return changed


def dump_asked_for(options: Any) -> str | None:
    """Where to, by XLA_FLAGS or by jit's compiler_options. It is "-" for standard output."""
    flags, given = options.executable_build_options.debug_options, dict(options.env_option_overrides)
    to, *others = (
        given.get(f"xla_dump_{name}", getattr(flags, f"xla_dump_{name}")) for name in ("to", *_ASK_FOR_A_DUMP)
    )
    return str(to) if to else "-" if any(others) else None


def hlo_without_data(executable: Any) -> str:
    """XLA's last, as its dump would have it."""
    options = _find("jax._src.lib", "xla_client.hlo.HloPrintOptions").short_parsable()
    options.print_large_constants, options.print_metadata, options.print_backend_config = False, True, True
    return str(executable.hlo_modules()[0].to_string(options))


def place_in_job() -> tuple[int, int]:
    """This process's number under `jax.distributed`, and how many there are."""
    state = _find("jax._src.distributed", "global_state")
    return (state.process_id, state.num_processes) if state.client else (0, 1)


def first_offered(key: str, offer: str) -> str:
    """What the first of the job's processes offered under this key. None of them waits for another."""
    client = _find("jax._src.distributed", "global_state").client
    with contextlib.suppress(RuntimeError):
        client.key_value_set(key, offer)
        return offer
    return str(client.blocking_key_value_get(key, _PATIENCE_MS))


class WatchProfile:
    running: WatchProfile | None = None

    def __init__(self, session: Any) -> None:
        self._session, WatchProfile.running = session, self

    def stop(self, wait: bool) -> bytes:
        """An XSpace. A process of a job never waits, since its work may need a process that is gone."""
        try:
            for array in jax().live_arrays() if wait and place_in_job()[1] == 1 else ():
                with contextlib.suppress(RuntimeError):
                    array.block_until_ready()
        finally:
            WatchProfile.running, data = None, self._session.stop()
        return bytes(data)


def start_watch_profile() -> WatchProfile | None:
    return WatchProfile(session) if (session := _profiler_session()) else None
